package lookup

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

// failingMirror serves the releases, and answers the routes under /releases/v1.7.1 with a status.
func failingMirror(t *testing.T, status int, dirs ...string) string {
	releases, err := server.OpenReleases(t.Context(), dirs, server.OpenOptions{})
	require.NoError(t, err)
	handler, err := server.New(server.Config{Releases: releases, CacheDir: t.TempDir(), LazyIndex: true})
	require.NoError(t, err)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/releases/v1.7.1/") {
			http.Error(w, "not now", status)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		front.Close()
		assert.NoError(t, handler.Close())
		for _, release := range releases {
			assert.NoError(t, release.Source().Close())
		}
	})
	return front.URL
}

func TestAReleaseThatTheMirrorDoesNotGiveIsNeverAHop(t *testing.T) {
	old, release := repotest.Sample()
	dirs, cluster := []string{old.Dir(t), release.Dir(t)}, preload.Cluster{Version: "v1.6.1"}

	path, err := Path(t.Context(), failingMirror(t, http.StatusServiceUnavailable, dirs...), cluster, Options{})
	require.NoError(t, err)
	assert.False(t, path.Complete)
	assert.Equal(t, []string{"/releases/v1.7.1 cannot be used: not now"}, path.Warnings)

	_, err = Path(t.Context(), failingMirror(t, http.StatusBadGateway, dirs...), cluster, Options{})
	assert.ErrorContains(t, err, "502")
}

func TestOneReleaseHasNoWay(t *testing.T) {
	_, release := repotest.Sample()
	dir := release.Dir(t)
	for _, location := range []string{dir, repotest.SampleISO(), failingMirror(t, http.StatusBadGateway, dir), t.TempDir()} {
		_, err := Path(t.Context(), location, preload.Cluster{Version: "v1.7.1"}, Options{})
		assert.ErrorIs(t, err, ErrNotSeveral, location)
	}
}

func TestAnISOThatTheMirrorCanNoLongerReadIsNeverAHop(t *testing.T) {
	content, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	iso := filepath.Join(t.TempDir(), "harvester.iso")
	require.NoError(t, os.WriteFile(iso, content, 0o644))
	_, sample := repotest.Sample()
	mirror := failingMirror(t, http.StatusBadGateway, iso, repotest.Release{Version: "v1.9.0", MinUpgradable: "v1.8.0", Archives: sample.Archives[:1]}.Dir(t))
	client, err := repo.NewClient(mirror, nil)
	require.NoError(t, err)

	for _, readable := range []bool{true, false} {
		path, err := Path(t.Context(), mirror, preload.Cluster{Version: "v1.7.1"}, Options{})
		require.NoError(t, err)
		var served api.UpgradePath
		require.NoError(t, client.Get(t.Context(), "upgrade-path?from=v1.7.1", &served))
		assert.Equal(t, readable, path.Complete, path.Summary)
		assert.Equal(t, path.Summary, served.Summary)
		assert.Equal(t, path.Warnings, served.Warnings)
		require.NoError(t, os.Truncate(iso, 1000))
	}
}

func TestWhatLooksLikeAnISOInAFolderIsReadOrNamed(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.Symlink(repotest.SampleISO(), filepath.Join(folder, "a.iso")))
	named := []string{"b.iso.1", "c.ISO.crdownload", "d.iso.partial", "new/e.iso", "unpacked/harvester-release.yaml"}
	for _, name := range append([]string{"a.iso.sha512", "d.iso.partial.json", "notes/a.txt", "._a.iso", "version.yaml"}, named...) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), nil, 0o644))
	}
	path, err := Path(t.Context(), folder, preload.Cluster{Version: "v1.8.0"}, Options{})
	require.NoError(t, err)
	require.Len(t, path.Warnings, len(named))
	for i, name := range named {
		entry, _, _ := strings.Cut(name, "/")
		assert.Contains(t, path.Warnings[i], filepath.Join(folder, entry)+" is skipped")
	}
}
