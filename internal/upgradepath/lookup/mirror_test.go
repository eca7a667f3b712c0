package lookup

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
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
