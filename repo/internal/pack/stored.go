package pack

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// ErrBusy marks a pack that another process is building.
var ErrBusy = errors.New("it is being built")

// keyForm matches the keys that an indexer gives.
var keyForm = regexp.MustCompile(`^[0-9a-f]{32}$`)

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

// List describes every slot of a cache directory that takes up space. It passes over any
// other file, since the directory may be one that a user keeps files in.
func List(cacheDir string) ([]Stored, error) {
	entries, err := os.ReadDir(filepath.Join(cacheDir, formatDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var keys []string
	for _, entry := range entries {
		suffix := filepath.Ext(entry.Name())
		if key := strings.TrimSuffix(entry.Name(), suffix); (suffix == packSuffix || suffix == tempSuffix) && NewSlot(cacheDir, key).isOurs() {
			keys = append(keys, key)
		}
	}
	var stored []Stored
	for _, key := range slices.Compact(keys) {
		stored = append(stored, describe(NewSlot(cacheDir, key)))
	}
	return stored, nil
}

// isOurs reports whether a build made the slot. That leaves a lock file, unless the pack was copied.
func (s Slot) isOurs() bool {
	if !keyForm.MatchString(filepath.Base(s.stem)) {
		return false
	}
	info, err := os.Lstat(s.stem + lockSuffix)
	return err == nil && info.Size() == 0 || describe(s).Whole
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
	if !s.isOurs() {
		return nil
	}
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
