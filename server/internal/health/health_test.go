package health_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

func assertRegistryNotReady(t *testing.T, s servertest.Running, cause string) {
	t.Helper()
	got := s.Get("/readyz/registry")
	assert.Equal(t, http.StatusServiceUnavailable, got.Status)
	assert.Contains(t, got.Body, cause)
	assert.False(t, servertest.GetJSON[api.Status](s, "/api/v1/status").RegistryReady)
	assert.Equal(t, http.StatusOK, s.Get("/healthz").Status)
}

func TestTheRegistryIsNotReadyOnceAFileThatItServesFromIsLost(t *testing.T) {
	image := repotest.Image{Name: "quay.io/team/app:v1", Layers: []repotest.Layer{repotest.NewLayer(7, 1000)}}
	for _, lost := range []string{"extra", "older ISO", "archive in a directory"} {
		t.Run(lost, func(t *testing.T) {
			extra := servertest.WriteTemp(t, "app.tar", repotest.Archive{Images: []repotest.Image{image}}.Tar())
			older := servertest.WriteTemp(t, "older.iso", servertest.SampleISOBytes(t))
			newer := repotest.Release{Version: "v1.8.1", Archives: servertest.NewSample.Archives[:1]}
			dir := newer.Dir(t)
			s := servertest.Start(t, server.Config{
				Releases: []server.Release{servertest.OpenRelease(t, older), servertest.OpenRelease(t, dir)}, Extras: []string{extra},
			})
			s.AwaitStatus("/readyz/registry", http.StatusOK)
			require.True(t, servertest.GetJSON[api.Status](s, "/api/v1/status").RegistryReady)

			file := map[string]string{"extra": extra, "older ISO": older}[lost]
			if file != "" {
				require.NoError(t, os.Truncate(file, 0))
			} else {
				file = filepath.Join(dir, newer.Archives[0].Path())
				require.NoError(t, os.Remove(file))
			}
			assertRegistryNotReady(t, s, filepath.Base(file))
		})
	}
}

func TestTheRegistryIsNotReadyWithoutAListedImage(t *testing.T) {
	archive := servertest.NewSample.Archives[0]
	release := repotest.Release{
		Version: "v1.8.0", Archives: []repotest.Archive{archive},
		Files: map[string][]byte{archive.ListPath(): []byte("docker.io/team/absent:v1\n")},
	}
	s := servertest.StartSources(t, release.Dir(t))
	s.Get("/v2/team/absent/manifests/v1") // This waits for the index.
	assertRegistryNotReady(t, s, "team/absent:v1")
}
