package server_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

var oldSample, newSample = repotest.Sample()

const shellManifest = "/v2/rancher/shell/manifests/v0.5.0"

func releaseAt(t testing.TB, location string) server.Release {
	t.Helper()
	source, err := isotool.Open(t.Context(), location, isotool.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, source.Close()) })
	release, err := repo.ReadRelease(source)
	require.NoError(t, err)
	return server.Release{Release: release}
}

// newServer serves the sample ISO from an empty cache, unless config says otherwise.
func newServer(t testing.TB, config server.Config) *server.Server {
	t.Helper()
	if config.Releases == nil {
		config.Releases = []server.Release{releaseAt(t, repotest.SampleISO())}
	}
	if config.CacheDir == "" {
		config.CacheDir = t.TempDir()
	}
	handler, err := server.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, handler.Close()) })
	return handler
}

type running struct {
	*httptest.Server
	t *testing.T
}

func serving(t *testing.T, config server.Config) running {
	t.Helper()
	listening := httptest.NewServer(newServer(t, config))
	t.Cleanup(listening.Close)
	listening.Client().CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return running{listening, t}
}

func servingSources(t *testing.T, locations ...string) running {
	t.Helper()
	var config server.Config
	for _, location := range locations {
		config.Releases = append(config.Releases, releaseAt(t, location))
	}
	return serving(t, config)
}

type reply struct {
	status int
	header http.Header
	body   string
}

// do sends a request; headers are names and values in turn.
func (r running) do(method, path string, headers ...string) reply {
	r.t.Helper()
	request, err := http.NewRequest(method, r.URL+path, nil)
	require.NoError(r.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := r.Client().Do(request)
	require.NoError(r.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	response.Header.Del("Date")
	return reply{response.StatusCode, response.Header, string(body)}
}

func (r running) get(path string, headers ...string) reply {
	r.t.Helper()
	return r.do(http.MethodGet, path, headers...)
}

func (r running) awaitStatus(path string, status int) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); r.get(path).status != status; time.Sleep(5 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "%s never answered %d", path, status)
	}
}

func jsonAt[T any](r running, path string) (value T) {
	r.t.Helper()
	got := r.get(path)
	require.Equal(r.t, http.StatusOK, got.status, got.body)
	require.NoError(r.t, json.Unmarshal([]byte(got.body), &value))
	return value
}

// heldCache returns a cache in which the sample cannot be indexed until release is called,
// as if another process were at it.
func heldCache(t *testing.T) (dir string, release func()) {
	dir = t.TempDir()
	require.NoError(t, newServer(t, server.Config{CacheDir: dir}).Catalog().Wait(t.Context()))
	packs, err := filepath.Glob(filepath.Join(dir, "*", "*.pack"))
	require.NoError(t, err)
	var locks []*flock.Flock
	for _, pack := range packs {
		require.NoError(t, os.Remove(pack))
		locks = append(locks, flock.New(pack[:len(pack)-len("pack")]+"lock"))
		require.NoError(t, locks[len(locks)-1].Lock())
	}
	release = func() {
		for _, lock := range locks {
			assert.NoError(t, lock.Close())
		}
	}
	t.Cleanup(release)
	return dir, release
}

func writeTemp(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, data, 0o644))
	return path
}

func sampleISOBytes(t *testing.T) []byte {
	iso, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	return iso
}
