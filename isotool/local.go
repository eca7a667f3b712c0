package isotool

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

const noFault = -1

// localMedium is an image in a file or on a block device.
type localMedium struct {
	path   string
	image  *image
	health *health
	// faultAt is the offset of a failed read that no probe has repeated yet, or noFault.
	faultAt atomic.Int64
	// refused is the last file found to have the wrong SHA-512, so as to hash it only once.
	refused fs.FileInfo

	mu      sync.Mutex
	current *held
	closed  bool
}

func openLocalImage(path string, health *health) (*image, error) {
	h, err := hold(path)
	if err != nil {
		return nil, err
	}
	volume, err := iso.Read(readerAt(h.read), h.size)
	if err != nil {
		return nil, errors.Join(err, h.release())
	}
	m := &localMedium{path: path, health: health, current: h}
	m.faultAt.Store(noFault)
	m.image = &image{medium: m, volume: volume, size: h.size}
	h.onFault = m.noteFault
	return m.image, nil
}

func (m *localMedium) noteFault(offset int64, err error) {
	m.faultAt.Store(min(offset, m.image.size-1))
	m.health.failed(err)
}

// acquire returns a reference to the file now in use.
func (m *localMedium) acquire() (*held, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed || !m.current.retain() {
		return nil, readFailed(m.path, fs.ErrClosed)
	}
	return m.current, nil
}

func (m *localMedium) newCursor(ctx context.Context) (cursor, error) {
	h, err := m.acquire()
	if err != nil {
		return nil, err
	}
	if h.unchanged() == nil && m.faultAt.Load() == noFault {
		return &heldCursor{held: h}, nil
	}
	// Recover now rather than at the next probe. If that fails, the parts that still read
	// are served, and each read answers for itself.
	_ = h.release()
	_ = m.health.check(ctx)
	if h, err = m.acquire(); err != nil {
		return nil, err
	}
	if err := h.fault(0, h.unchanged()); err != nil {
		return nil, errors.Join(err, h.release())
	}
	return &heldCursor{held: h}, nil
}

func (m *localMedium) version() string {
	m.mu.Lock()
	h := m.current
	m.mu.Unlock()
	if h.isDevice() {
		return "" // a device node's time is that of the last boot
	}
	// Asking now shows a write that no probe has seen yet.
	info, err := h.fd.Stat()
	if err != nil {
		info = h.info
	}
	return strconv.FormatInt(info.ModTime().UnixNano(), 10)
}

func (m *localMedium) probe(ctx context.Context) error {
	h, err := m.acquire()
	if err != nil {
		return err
	}
	defer h.release() //nolint:errcheck // only read from
	faultAt := m.faultAt.Load()
	if faultAt == noFault && h.stillAtPath() && h.unchanged() == nil && m.primaryIntact(h) {
		return nil
	}
	fresh, err := hold(m.path)
	if err != nil {
		return readFailed(m.path, err)
	}
	if err := m.admit(ctx, h, fresh, faultAt); err != nil {
		return errors.Join(err, fresh.release())
	}
	fresh.onFault = m.noteFault
	m.faultAt.CompareAndSwap(faultAt, noFault)
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.current, fresh = fresh, m.current
	}
	return fresh.release()
}

func (m *localMedium) primaryIntact(h *held) bool {
	sector := make([]byte, iso.SectorSize)
	_, err := h.fd.ReadAt(sector, iso.PrimaryOffset)
	return err == nil && bytes.Equal(sector, m.image.volume.Primary)
}

// admit returns nil if fresh holds the image that old did, and reads where old failed.
func (m *localMedium) admit(ctx context.Context, old, fresh *held, faultAt int64) error {
	const advice = "put the original back, or restart to use the new one"
	if fresh.size != old.size {
		return changed(m.path, "it had %d bytes and now has %d; %s", old.size, fresh.size, advice)
	}
	volume, err := iso.Read(readerAt(fresh.read), fresh.size)
	if errors.Is(err, ErrRead) {
		return err
	}
	if err != nil || volume.Fingerprint != m.image.volume.Fingerprint {
		return changed(m.path, "it holds another image; %s", advice)
	}
	if faultAt != noFault {
		if err := fresh.read(make([]byte, min(fresh.size-faultAt, copyBuffer)), faultAt); err != nil {
			return err
		}
	}
	sum := m.image.sum.Load()
	if sum == nil || sameVersion(old.info, fresh.info) {
		return nil
	}
	if m.refused == nil || !sameVersion(m.refused, fresh.info) {
		_, err := hashPrefixes(ctx, io.NewSectionReader(readerAt(fresh.read), 0, sum.Length), []int64{sum.Length}, sum.Hex, nil)
		if _, mismatch := errors.AsType[*MismatchError](err); !mismatch {
			return err
		}
		m.refused = fresh.info
	}
	return changed(m.path, "its SHA-512 differs; %s", advice)
}

func sameVersion(a, b fs.FileInfo) bool { return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) }

func (m *localMedium) close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil
	}
	m.closed = true
	return m.current.release()
}
