package repo

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/pack"
)

// ErrCacheBusy marks a cache entry that a process is building.
var ErrCacheBusy = pack.ErrBusy

// DefaultCacheDir is upgrade-repo in the user's cache directory. For a user without a home,
// as services often are, it makes a private one in the directory for temporary files.
func DefaultCacheDir() string {
	dir, err := os.UserCacheDir()
	if account, unknown := user.Current(); err != nil && unknown == nil { // systemd sets no $HOME
		dir, err = filepath.Join(account.HomeDir, ".cache"), nil
	}
	// The cache directory is made on demand, but a home that is absent stays so.
	home := filepath.Dir(dir)
	if _, absent := os.Stat(home); err == nil && absent == nil && filepath.IsAbs(home) && home != string(filepath.Separator) {
		return filepath.Join(dir, "upgrade-repo")
	}
	return privateTempDir()
}

// privateTempDir passes over a directory that others could have filled. One of mode 0700
// that is another user's cannot be read at all.
func privateTempDir() string {
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("upgrade-repo-%d", os.Getuid()))
	_ = os.Mkdir(dir, 0o700) // indexing reports a failure
	if info, err := os.Lstat(dir); err == nil && info.Mode() != fs.ModeDir|0o700 {
		return dir + "-" + rand.Text()
	}
	return dir
}

// CacheEntry is the stored index of one archive.
type CacheEntry struct {
	Key string `json:"key"`
	// Whole is false for an index that is damaged or unfinished. Such a one has no names.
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
		return nil, fmt.Errorf("cannot read the cache: %w; check --cache-dir", err)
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
