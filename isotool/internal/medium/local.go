package medium

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/splitfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/checksum"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/health"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

const noFault = -1

// localMedium is an image in a file, in the parts of one, or on a block device.
type localMedium struct {
	path   string
	image  *Image
	health *health.Monitor
	// faultAt is the offset of a failed read that no probe has repeated yet, or noFault.
	faultAt atomic.Int64
	// wrongSum is the last set that had the wrong SHA-512. It is remembered so that it is hashed only once.
	wrongSum *fileSet

	mu      sync.Mutex
	current *fileSet
	closed  bool
}

// OpenLocal opens the image in a file, on a block device, or in the parts of which path is one.
// It reports failed reads to monitor.
func OpenLocal(path string, monitor *health.Monitor) (*Image, error) {
	set, err := openFiles(path)
	if err != nil {
		return nil, err
	}
	volume, err := iso.Read(rangefile.ReaderAt(set.readFull), set.size())
	if errors.Is(err, iso.ErrTruncated) && splitfile.BeginsLettered(path) {
		err = iso.Lettered()
	}
	if err != nil {
		return nil, errors.Join(err, set.release())
	}
	m := &localMedium{path: path, health: monitor, current: set}
	m.faultAt.Store(noFault)
	m.image = &Image{Medium: m, Volume: volume, Size: set.size(), Files: set.paths()}
	set.onFault(m.noteFault)
	return m.image, nil
}

func (m *localMedium) noteFault(offset int64, err error) {
	m.faultAt.Store(min(offset, m.image.Size-1))
	m.health.Failed(err)
}

// acquire returns a reference to the files now in use.
func (m *localMedium) acquire() (*fileSet, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil, readerr.Failed(m.path, fs.ErrClosed)
	}
	m.current.retain()
	return m.current, nil
}

func (m *localMedium) NewCursor(ctx context.Context) (rangefile.Cursor, error) {
	set, err := m.acquire()
	if err != nil {
		return nil, err
	}
	if _, err := set.changed(); err == nil && m.faultAt.Load() == noFault {
		return set.cursor(), nil
	}
	// Try to recover without waiting for the next probe. If that fails, the readable parts are
	// still served, and a read of any other part returns its own error.
	_ = set.release()
	_ = m.health.Check(ctx)
	if set, err = m.acquire(); err != nil {
		return nil, err
	}
	if file, err := set.changed(); err != nil {
		return nil, errors.Join(file.ReportFault(0, err), set.release())
	}
	return set.cursor(), nil
}

func (m *localMedium) Version() string {
	m.mu.Lock()
	set := m.current
	m.mu.Unlock()
	var times []string
	for _, h := range set.files {
		if h.IsDevice() {
			return "" // A device node's time is only that of the last boot.
		}
		// A new Stat shows a write that no probe has seen yet.
		info, err := h.File.Stat()
		if err != nil {
			info = h.Info
		}
		times = append(times, strconv.FormatInt(info.ModTime().UnixNano(), 10))
	}
	return strings.Join(times, " ")
}

func (m *localMedium) Probe(ctx context.Context) error {
	set, err := m.acquire()
	if err != nil {
		return err
	}
	defer set.release() //nolint:errcheck // it was only read
	faultAt := m.faultAt.Load()
	if faultAt == noFault && set.intact() && m.primaryIntact(set) {
		return nil
	}
	reopened, err := openFiles(m.path)
	if errors.Is(err, iso.ErrTruncated) {
		return readerr.Changed(m.path, "%v", err)
	} else if err != nil {
		return readerr.Failed(m.path, err)
	}
	if err := m.checkReopened(ctx, set, reopened, faultAt); err != nil {
		return errors.Join(err, reopened.release())
	}
	reopened.onFault(m.noteFault)
	m.faultAt.CompareAndSwap(faultAt, noFault)
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.closed {
		m.current, reopened = reopened, m.current
	}
	return reopened.release()
}

// primaryIntact reads past the handles, so that a failed probe does not count as a failed read.
func (m *localMedium) primaryIntact(set *fileSet) bool {
	var sector bytes.Buffer
	_, err := set.eachFile(iso.PrimaryOffset, iso.SectorSize, func(file int, at, n int64) (int64, error) {
		return io.CopyN(&sector, io.NewSectionReader(set.files[file].File, at, n), n)
	})
	return err == nil && bytes.Equal(sector.Bytes(), m.image.Volume.Primary)
}

// checkReopened verifies that the reopened file is the same ISO, and that the offset that failed
// can be read again.
func (m *localMedium) checkReopened(ctx context.Context, old, reopened *fileSet, faultAt int64) error {
	const advice = "put the original back, or reload or restart to use the new one"
	if reopened.size() != old.size() {
		return readerr.Changed(m.path, "it had %d bytes and now has %d; %s", old.size(), reopened.size(), advice)
	}
	volume, err := iso.Read(rangefile.ReaderAt(reopened.readFull), reopened.size())
	if errors.Is(err, readerr.ErrRead) {
		return err
	}
	if err != nil || volume.Fingerprint != m.image.Volume.Fingerprint {
		return readerr.Changed(m.path, "it holds another image; %s", advice)
	}
	if faultAt != noFault {
		if err := reopened.readFull(make([]byte, min(reopened.size()-faultAt, rangefile.BufferSize)), faultAt); err != nil {
			return err
		}
	}
	sum := m.image.Sum.Load()
	if sum == nil || old.sameVersion(reopened) {
		return nil
	}
	if m.wrongSum == nil || !m.wrongSum.sameVersion(reopened) {
		content := io.NewSectionReader(rangefile.ReaderAt(reopened.readFull), 0, sum.Length)
		if same, err := checksum.Matches(ctx, content, *sum, nil); same || err != nil {
			return err
		}
		m.wrongSum = reopened
	}
	return readerr.Changed(m.path, "its SHA-512 differs; %s", advice)
}

func (m *localMedium) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil
	}
	m.closed = true
	return m.current.release()
}
