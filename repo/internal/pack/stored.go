package pack

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// ErrBusy marks a pack that another process is building.
var ErrBusy = errors.New("it is being built")

// Stored describes what one slot holds.
type Stored struct {
	Key string
	// Whole is false for a damaged or unfinished pack, whose Origin is unknown.
	Whole    bool
	Origin   Origin
	Images   int
	Bytes    int64
	LastUsed time.Time
}

// List describes every slot of a cache directory that takes up space.
func List(cacheDir string) ([]Stored, error) {
	entries, err := os.ReadDir(filepath.Join(cacheDir, formatDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var keys []string
	for _, entry := range entries {
		if suffix := filepath.Ext(entry.Name()); suffix == packSuffix || suffix == tempSuffix {
			keys = append(keys, strings.TrimSuffix(entry.Name(), suffix))
		}
	}
	var stored []Stored
	for _, key := range slices.Compact(keys) {
		stored = append(stored, describe(NewSlot(cacheDir, key)))
	}
	return stored, nil
}

func describe(slot Slot) Stored {
	stored := Stored{Key: filepath.Base(slot.stem)}
	for _, suffix := range []string{packSuffix, tempSuffix, lockSuffix} {
		if info, err := os.Stat(slot.stem + suffix); err == nil {
			stored.Bytes += info.Size()
			if info.ModTime().After(stored.LastUsed) {
				stored.LastUsed = info.ModTime()
			}
		}
	}
	if pack, err := open(slot.stem + packSuffix); err == nil {
		defer pack.Close()
		stored.Whole, stored.Origin, stored.Images = true, pack.Origin, len(pack.Images)
	}
	return stored
}

// Remove deletes the slot's pack, or returns ErrBusy. A server that has the pack open keeps
// serving from it. The empty lock file stays: deleting it would let two builders in.
func (s Slot) Remove() error {
	lock := s.lock()
	locked, err := lock.TryLock()
	if err != nil {
		return err
	}
	if !locked {
		return ErrBusy
	}
	defer lock.Close()
	return s.remove()
}
