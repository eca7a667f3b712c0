package repo

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/pack"
)

// ErrCacheBusy marks a cache entry that a process is building.
var ErrCacheBusy = pack.ErrBusy

// ErrCacheUnreadable marks a cache directory that cannot be listed.
var ErrCacheUnreadable = errors.New("cannot read the cache")

// ErrCacheUnwritable marks a cache directory that is full or cannot be written to.
var ErrCacheUnwritable = pack.ErrUnwritable

// DefaultCacheDir is upgrade-repo in the user's cache directory. For a user without a home,
// as services often are, it makes a private one in the directory for temporary files.
func DefaultCacheDir() string {
	dir, err := os.UserCacheDir()
	if account, unknown := user.Current(); err != nil && unknown == nil { // systemd sets no $HOME
		dir, err = filepath.Join(account.HomeDir, ".cache"), nil
	}
	// The cache directory is created on demand, but a missing home directory is not.
	home := filepath.Dir(dir)
	if _, absent := os.Stat(home); err == nil && absent == nil && filepath.IsAbs(home) && home != string(filepath.Separator) {
		return filepath.Join(dir, "upgrade-repo")
	}
	return privateTempDir()
}

// privateTempDir chooses a fresh name if the usual directory is open to other users, who could
// have planted indexes in it. It need not check the owner: another user's private directory
// cannot be read.
func privateTempDir() string {
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("upgrade-repo-%d", os.Getuid()))
	_ = os.Mkdir(dir, 0o700) // Indexing reports it if the directory cannot be used.
	if info, err := os.Lstat(dir); err == nil && info.Mode() != fs.ModeDir|0o700 {
		return dir + "-" + rand.Text()
	}
	return dir
}

// CacheEntry is the stored index of one archive.
type CacheEntry struct {
	Key string `json:"key"`
	// Whole is false for an index that is damaged or unfinished. Its release and archive are unknown.
	Whole    bool      `json:"whole"`
	Release  string    `json:"release"`
	Archive  string    `json:"archive"`
	Images   int       `json:"images"`
	Bytes    int64     `json:"bytes"`
	LastUsed time.Time `json:"lastUsed"`
}

// ListCache returns what a cache directory holds, by release and archive.
func ListCache(dir string) ([]CacheEntry, error) {
	packs, err := pack.List(dir)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCacheUnreadable, err)
	}
	entries := make([]CacheEntry, len(packs))
	for i, p := range packs {
		entries[i] = CacheEntry{
			Key: p.Key, Whole: p.Whole, Release: p.Origin.Release, Archive: p.Origin.Archive,
			Images: p.Images, Bytes: p.Bytes, LastUsed: p.LastUsed,
		}
	}
	slices.SortStableFunc(entries, func(a, b CacheEntry) int {
		return cmp.Or(cmp.Compare(a.Release, b.Release), cmp.Compare(a.Archive, b.Archive))
	})
	return entries, nil
}

// RemoveFromCache deletes an entry, or returns ErrCacheBusy. A running server keeps the
// entries that it has open; the next one indexes again.
func RemoveFromCache(dir string, entry CacheEntry) error {
	return pack.NewSlot(dir, filepath.Base(entry.Key)).Remove()
}

// PruneOptions choose the indexes that PruneCache removes. Damaged and unfinished ones go
// unless Versions is set.
type PruneOptions struct {
	All bool
	// Versions limits the pruning to the indexes of these releases, used or not.
	Versions []string
	// UnusedSince chooses the indexes that nothing has opened since then.
	UnusedSince time.Time
	// DryRun removes nothing.
	DryRun bool
}

func (o PruneOptions) chooses(entry CacheEntry) bool {
	switch {
	case o.All:
		return true
	case len(o.Versions) > 0:
		return slices.ContainsFunc(o.Versions, func(version string) bool { return metadata.SameVersion(version, entry.Release) })
	}
	return !entry.Whole || entry.LastUsed.Before(o.UnusedSince)
}

// PruneCache removes indexes and returns those that it removed, even with an error. It leaves
// those that a process is building.
func PruneCache(dir string, opts PruneOptions) (removed []CacheEntry, err error) {
	entries, err := ListCache(dir)
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, entry := range entries {
		if !opts.chooses(entry) {
			continue
		}
		if !opts.DryRun {
			err = RemoveFromCache(dir, entry)
		}
		switch {
		case err == nil:
			removed = append(removed, entry)
		case !errors.Is(err, ErrCacheBusy):
			failures = append(failures, err)
		}
	}
	return removed, errors.Join(failures...)
}
