package repo_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// indexedRelease returns a release of one archive, the cache that holds its index, and the pack there.
func indexedRelease(t *testing.T) (dir, cacheDir, pack string) {
	dir, cacheDir = releaseOf(archiveOf("images", appImage)).Dir(t), t.TempDir()
	require.NoError(t, newCatalog(t, dir, cacheDir).Wait(t.Context()))
	packs, err := filepath.Glob(filepath.Join(cacheDir, "*", "*.pack"))
	require.NoError(t, err)
	require.Len(t, packs, 1)
	require.NoError(t, os.Chtimes(packs[0], longAgo, longAgo))
	return dir, cacheDir, packs[0]
}

var longAgo = time.Unix(1_000_000_000, 0)

func wasRebuilt(t *testing.T, pack string) bool {
	info, err := os.Stat(pack)
	require.NoError(t, err)
	return !info.ModTime().Equal(longAgo)
}

func rewrite(t *testing.T, path string, change func([]byte) []byte) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, change(data), 0o644))
}

var packFaults = map[string]func([]byte) []byte{
	"cut short":       func(data []byte) []byte { return data[:len(data)/2] },
	"emptied":         func([]byte) []byte { return nil },
	"data altered":    func(data []byte) []byte { data[len(data)/2] ^= 1; return data },
	"index altered":   func(data []byte) []byte { data[len(data)-100] ^= 1; return data },
	"another version": func(data []byte) []byte { data[len(data)-1]++; return data },
}

func TestAUserWithoutAHomeGetsAPrivateCache(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("HOME", "/nonexistent")
	t.Setenv("TMPDIR", t.TempDir())
	dir := repo.DefaultCacheDir()
	require.Equal(t, os.TempDir(), filepath.Dir(dir))
	assert.Equal(t, dir, repo.DefaultCacheDir())
	require.NoError(t, os.Chmod(dir, 0o777))
	assert.NotEqual(t, dir, repo.DefaultCacheDir())
}

func TestAWarmCacheIsUsedAsItIs(t *testing.T) {
	dir, cacheDir, pack := indexedRelease(t)
	requireServed(t, newCatalog(t, dir, cacheDir), appImage)
	assert.False(t, wasRebuilt(t, pack))
}

func TestADamagedCacheIsRebuilt(t *testing.T) {
	for name, damage := range packFaults {
		t.Run(name+" at rest", func(t *testing.T) {
			dir, cacheDir, pack := indexedRelease(t)
			rewrite(t, pack, damage)
			require.NoError(t, os.Chtimes(pack, longAgo, longAgo))
			requireServed(t, newCatalog(t, dir, cacheDir), appImage)
			assert.True(t, wasRebuilt(t, pack))
		})
		t.Run(name+" in use", func(t *testing.T) {
			dir, cacheDir, pack := indexedRelease(t)
			catalog := newCatalog(t, dir, cacheDir)
			before := requireServed(t, catalog, appImage)
			rewrite(t, pack, damage)
			assert.Equal(t, before, requireServed(t, catalog, appImage))
		})
	}
}

func TestACacheDeletedInUseGoesOnServing(t *testing.T) {
	dir, cacheDir, _ := indexedRelease(t)
	catalog := newCatalog(t, dir, cacheDir)
	require.NoError(t, catalog.Wait(t.Context()))
	require.NoError(t, os.RemoveAll(cacheDir))
	requireServed(t, catalog, appImage)
}

func TestAStaleCacheIsNotTrusted(t *testing.T) {
	dir, cacheDir, _ := indexedRelease(t)
	archive := filepath.Join(dir, archiveOf("images").Path())
	rewrite(t, archive, func(data []byte) []byte { data[len(data)/2] ^= 1; return data })
	require.NoError(t, os.Chtimes(archive, longAgo, longAgo))
	assert.ErrorContains(t, newCatalog(t, dir, cacheDir).Wait(t.Context()), "is damaged")
}

func TestIndexersShareACache(t *testing.T) {
	_, release := repotest.Sample()
	cacheDir := t.TempDir()
	catalogs := make([]*repo.Catalog, 4)
	for i := range catalogs {
		catalogs[i] = newCatalog(t, repotest.SampleISO(), cacheDir)
		catalogs[i].Start()
	}
	for _, catalog := range catalogs {
		for _, image := range release.Images() {
			requireServed(t, catalog, image)
		}
	}
	entries, err := repo.ListCache(cacheDir)
	require.NoError(t, err)
	assert.Len(t, entries, len(release.Archives))
}

func TestAnUnwritableCacheIsTriedAgain(t *testing.T) {
	blocker := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(blocker, nil, 0o644))
	catalog := newCatalog(t, releaseOf(archiveOf("images", appImage)).Dir(t), filepath.Join(blocker, "cache"))
	require.ErrorIs(t, catalog.Wait(t.Context()), repo.ErrCacheUnwritable)

	require.NoError(t, os.Remove(blocker))
	require.Eventually(t, func() bool { return catalog.Wait(t.Context()) == nil }, time.Minute, 20*time.Millisecond)
	requireServed(t, catalog, appImage)
}

func TestReleasesWithACommonArchiveBothStayWarm(t *testing.T) {
	dir, cacheDir, pack := indexedRelease(t)
	archive := archiveOf("images", appImage)
	next := repotest.Release{Version: "v1.8.1", Archives: []repotest.Archive{archive}}.Dir(t)
	require.NoError(t, os.Chtimes(filepath.Join(next, archive.Path()), longAgo, longAgo))
	requireServed(t, newCatalog(t, next, cacheDir), appImage)
	requireServed(t, newCatalog(t, dir, cacheDir), appImage)
	assert.False(t, wasRebuilt(t, pack))
}

func TestAnArchiveReplacedInADirectoryIsNotReadThroughItsOldIndex(t *testing.T) {
	for message, change := range map[string]func([]byte) []byte{
		"is damaged":               func(data []byte) []byte { data[len(data)/2] ^= 1; return data },
		isotool.ErrChanged.Error(): func(data []byte) []byte { return append([]byte("longer"), data...) },
	} {
		dir, cacheDir, _ := indexedRelease(t)
		catalog, archive := newCatalog(t, dir, cacheDir), filepath.Join(dir, archiveOf("images").Path())
		image := requireServed(t, catalog, appImage)
		require.NoError(t, os.Chtimes(archive, longAgo.Add(time.Hour), longAgo.Add(time.Hour)))
		requireServed(t, catalog, appImage)

		rewrite(t, archive, change)
		_, err := catalog.OpenBlob(t.Context(), "docker.io/rancher/app", image.Layers[1].Blob.Digest)
		assert.ErrorContains(t, err, message)
	}
}

func TestACacheThatCannotBeListedNamesTheWayOut(t *testing.T) {
	_, err := repo.ListCache(repotest.SampleISO())
	assert.ErrorIs(t, err, repo.ErrCacheUnreadable)
}
