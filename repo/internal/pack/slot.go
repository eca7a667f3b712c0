package pack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/catalog"
)

const (
	packSuffix = ".pack"
	tempSuffix = ".tmp"
	// The lock file is held while a pack is built or removed. Its date is the pack's last use.
	lockSuffix = ".lock"

	lockPoll = 50 * time.Millisecond
)

// ErrUnwritable marks a cache directory that is full or cannot be written to.
var ErrUnwritable = errors.New("cannot write the cache")

// ErrStale marks a pack whose archive has changed, so that its offsets may be wrong.
var ErrStale = errors.New("the archive has changed since it was indexed")

// Slot is the place of one archive's pack in a cache directory that processes may share.
type Slot struct {
	stem string
}

// NewSlot returns the slot for a key, which must be fit to be a file name.
func NewSlot(cacheDir, key string) Slot { return Slot{filepath.Join(cacheDir, formatDir, key)} }

// Open returns the slot's pack if it is whole and was built from origin.
func (s Slot) Open(origin Origin) (*Pack, error) {
	pack, err := open(s.stem + packSuffix)
	if err != nil {
		return nil, err
	}
	otherCopy := pack.Origin.Changed != 0 && origin.Changed != 0 && pack.Origin.Changed != origin.Changed
	if pack.Origin.Stamp != origin.Stamp || pack.Origin.Size != origin.Size || otherCopy {
		return nil, errors.Join(ErrStale, pack.Close())
	}
	if err := pack.checkRevision(origin); err != nil {
		return nil, errors.Join(err, pack.Close())
	}
	now := time.Now()
	_ = os.Chtimes(s.stem+lockSuffix, now, now) // a read-only cache is still of use
	return pack, nil
}

// Build writes the slot's pack anew and opens it. If another process is doing that already,
// it waits and takes that one's pack, unless that is the pack known to be damaged.
func (s Slot) Build(ctx context.Context, origin Origin, damaged *Pack, build func(catalog.Cache) (catalog.Catalog, error)) (*Pack, error) {
	if err := os.MkdirAll(filepath.Dir(s.stem), 0o755); err != nil {
		return nil, unwritable(err)
	}
	lock := s.lock()
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return nil, unwritable(err)
	}
	defer lock.Close()

	if pack, err := s.Open(origin); err == nil {
		if damaged == nil || !pack.file.SameAs(damaged.file) {
			return pack, nil
		}
		_ = pack.Close()
	}
	// The old pack goes first, so that the disk never has to hold both.
	if err := s.remove(); err != nil {
		return nil, unwritable(err)
	}
	if err := s.write(origin, build); err != nil {
		_ = s.remove()
		return nil, err
	}
	return s.Open(origin)
}

// write does not sync. After a power cut the checksums reveal the damage, and the pack is rebuilt.
func (s Slot) write(origin Origin, build func(catalog.Cache) (catalog.Catalog, error)) error {
	file, err := os.Create(s.stem + tempSuffix)
	if err != nil {
		return unwritable(err)
	}
	defer file.Close()
	data := &writer{file: file}
	built, err := build(data)
	if err != nil {
		return err
	}
	index, err := encodeIndex(Index{Origin: origin, Catalog: built})
	if err != nil {
		return err
	}
	if _, err := data.Append(index); err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return unwritable(err)
	}
	return unwritable(os.Rename(file.Name(), s.stem+packSuffix))
}

func (s Slot) lock() *flock.Flock {
	return flock.New(s.stem+lockSuffix, flock.SetPermissions(0o644))
}

func (s Slot) remove() error {
	for _, suffix := range []string{packSuffix, tempSuffix} {
		if err := os.Remove(s.stem + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func unwritable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrUnwritable, err)
}
