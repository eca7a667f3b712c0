package medium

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

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/localfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/checksum"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/health"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

const noFault = -1

// localMedium is an image in a file or on a block device.
type localMedium struct {
	path   string
	image  *Image
	health *health.Monitor
	// faultAt is the offset of a failed read that no probe has repeated yet, or noFault.
	faultAt atomic.Int64
	// wrongSum is the last file that had the wrong SHA-512. It is remembered so that it is hashed only once.
	wrongSum fs.FileInfo

	mu      sync.Mutex
	current *localfile.Handle
	closed  bool
}

// OpenLocal opens the image in a file or on a block device. It reports failed reads to monitor.
func OpenLocal(path string, monitor *health.Monitor) (*Image, error) {
	h, err := localfile.OpenHandle(path)
	if err != nil {
		return nil, err
	}
	volume, err := iso.Read(rangefile.ReaderAt(h.ReadFull), h.Size)
	if err != nil {
		return nil, errors.Join(err, h.Release())
	}
	m := &localMedium{path: path, health: monitor, current: h}
	m.faultAt.Store(noFault)
	m.image = &Image{Medium: m, Volume: volume, Size: h.Size}
	h.OnFault = m.noteFault
	return m.image, nil
}

func (m *localMedium) noteFault(offset int64, err error) {
	m.faultAt.Store(min(offset, m.image.Size-1))
	m.health.Failed(err)
}

// acquire returns a reference to the file now in use.
func (m *localMedium) acquire() (*localfile.Handle, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed || !m.current.Retain() {
		return nil, readerr.Failed(m.path, fs.ErrClosed)
	}
	return m.current, nil
}

func (m *localMedium) NewCursor(ctx context.Context) (rangefile.Cursor, error) {
	h, err := m.acquire()
	if err != nil {
		return nil, err
	}
	if h.CheckUnchanged() == nil && m.faultAt.Load() == noFault {
		return h.Cursor(), nil
	}
	// Try to recover without waiting for the next probe. If that fails, the readable parts are
	// still served, and a read of any other part returns its own error.
	_ = h.Release()
	_ = m.health.Check(ctx)
	if h, err = m.acquire(); err != nil {
		return nil, err
	}
	if err := h.ReportFault(0, h.CheckUnchanged()); err != nil {
		return nil, errors.Join(err, h.Release())
	}
	return h.Cursor(), nil
}

func (m *localMedium) Version() string {
	m.mu.Lock()
	h := m.current
	m.mu.Unlock()
	if h.IsDevice() {
		return "" // A device node's time is only that of the last boot.
	}
	// A new Stat shows a write that no probe has seen yet.
	info, err := h.File.Stat()
	if err != nil {
		info = h.Info
	}
	return strconv.FormatInt(info.ModTime().UnixNano(), 10)
}

func (m *localMedium) Probe(ctx context.Context) error {
	h, err := m.acquire()
	if err != nil {
		return err
	}
	defer h.Release() //nolint:errcheck // it was only read
	faultAt := m.faultAt.Load()
	if faultAt == noFault && h.StillAtPath() && h.CheckUnchanged() == nil && m.primaryIntact(h) {
		return nil
	}
	reopened, err := localfile.OpenHandle(m.path)
	if err != nil {
		return readerr.Failed(m.path, err)
	}
	if err := m.checkReopened(ctx, h, reopened, faultAt); err != nil {
		return errors.Join(err, reopened.Release())
	}
	reopened.OnFault = m.noteFault
	m.faultAt.CompareAndSwap(faultAt, noFault)
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.current, reopened = reopened, m.current
	}
	return reopened.Release()
}

func (m *localMedium) primaryIntact(h *localfile.Handle) bool {
	sector := make([]byte, iso.SectorSize)
	_, err := h.File.ReadAt(sector, iso.PrimaryOffset)
	return err == nil && bytes.Equal(sector, m.image.Volume.Primary)
}

// checkReopened verifies that the reopened file is the same ISO, and that the offset that failed
// can be read again.
func (m *localMedium) checkReopened(ctx context.Context, old, reopened *localfile.Handle, faultAt int64) error {
	const advice = "put the original back, or restart to use the new one"
	if reopened.Size != old.Size {
		return readerr.Changed(m.path, "it had %d bytes and now has %d; %s", old.Size, reopened.Size, advice)
	}
	volume, err := iso.Read(rangefile.ReaderAt(reopened.ReadFull), reopened.Size)
	if errors.Is(err, readerr.ErrRead) {
		return err
	}
	if err != nil || volume.Fingerprint != m.image.Volume.Fingerprint {
		return readerr.Changed(m.path, "it holds another image; %s", advice)
	}
	if faultAt != noFault {
		if err := reopened.ReadFull(make([]byte, min(reopened.Size-faultAt, rangefile.BufferSize)), faultAt); err != nil {
			return err
		}
	}
	sum := m.image.Sum.Load()
	if sum == nil || sameVersion(old.Info, reopened.Info) {
		return nil
	}
	if m.wrongSum == nil || !sameVersion(m.wrongSum, reopened.Info) {
		content := io.NewSectionReader(rangefile.ReaderAt(reopened.ReadFull), 0, sum.Length)
		if same, err := checksum.Matches(ctx, content, *sum, nil); same || err != nil {
			return err
		}
		m.wrongSum = reopened.Info
	}
	return readerr.Changed(m.path, "its SHA-512 differs; %s", advice)
}

func sameVersion(a, b fs.FileInfo) bool { return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) }

func (m *localMedium) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil
	}
	m.closed = true
	return m.current.Release()
}
