// Package servertest starts servers and sends them requests, for the tests of the packages under server.
package servertest

import (
	"crypto/sha512"
	"encoding/json"
	"fmt"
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
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

var oldSample, newSample = repotest.Sample()

// These are two small releases. repotest.SampleISO holds the newer one.
var (
	OldSample = oldSample
	NewSample = newSample
)

// These paths exist on a server of the sample ISO.
const (
	ShellManifest = "/v2/rancher/shell/manifests/v0.5.0"
	Squashfs      = "/harvester-iso/rootfs.squashfs"
	ISOPath       = "/iso/harvester-v1.8.0-amd64.iso"
)

// OpenRelease opens the release at location, until the test ends.
func OpenRelease(t testing.TB, location string) server.Release {
	t.Helper()
	source, err := isotool.Open(t.Context(), location, isotool.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, source.Close()) })
	release, err := repo.ReadRelease(source)
	require.NoError(t, err)
	return server.Release{Release: release}
}

// New serves the sample ISO from an empty cache, unless config says otherwise.
func New(t testing.TB, config server.Config) *server.Server {
	t.Helper()
	if config.Releases == nil {
		config.Releases = []server.Release{OpenRelease(t, repotest.SampleISO())}
	}
	if config.CacheDir == "" {
		config.CacheDir = t.TempDir()
	}
	handler, err := server.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, handler.Close()) })
	return handler
}

// Running is a server that listens on loopback.
type Running struct {
	*httptest.Server
	t *testing.T
}

// Start is New with a listener. Its client does not follow redirects.
func Start(t *testing.T, config server.Config) Running {
	t.Helper()
	listening := httptest.NewServer(New(t, config))
	t.Cleanup(listening.Close)
	listening.Client().CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return Running{listening, t}
}

// StartSources starts a server of the sources at the given locations.
func StartSources(t *testing.T, locations ...string) Running {
	t.Helper()
	var config server.Config
	for _, location := range locations {
		config.Releases = append(config.Releases, OpenRelease(t, location))
	}
	return Start(t, config)
}

// Reply is a whole answer, without its Date header.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Do sends a request. headers alternates between names and values.
func (r Running) Do(method, path string, headers ...string) Reply {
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
	return Reply{response.StatusCode, response.Header, string(body)}
}

// Get sends a GET.
func (r Running) Get(path string, headers ...string) Reply {
	r.t.Helper()
	return r.Do(http.MethodGet, path, headers...)
}

// AwaitStatus repeats a GET until it is answered with status.
func (r Running) AwaitStatus(path string, status int) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); r.Get(path).Status != status; time.Sleep(5 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "%s never answered %d", path, status)
	}
}

// GetJSON decodes the answer to a GET, which must succeed.
func GetJSON[T any](r Running, path string) (value T) {
	r.t.Helper()
	got := r.Get(path)
	require.Equal(r.t, http.StatusOK, got.Status, got.Body)
	require.NoError(r.t, json.Unmarshal([]byte(got.Body), &value))
	return value
}

// LockedCache returns a cache in which the sample cannot be indexed until unlock is called,
// as if another process were indexing it.
func LockedCache(t *testing.T) (dir string, unlock func()) {
	dir = t.TempDir()
	require.NoError(t, New(t, server.Config{CacheDir: dir}).Catalog().Wait(t.Context()))
	packs, err := filepath.Glob(filepath.Join(dir, "*", "*.pack"))
	require.NoError(t, err)
	var locks []*flock.Flock
	for _, pack := range packs {
		require.NoError(t, os.Remove(pack))
		locks = append(locks, flock.New(pack[:len(pack)-len("pack")]+"lock"))
		require.NoError(t, locks[len(locks)-1].Lock())
	}
	unlock = func() {
		for _, lock := range locks {
			assert.NoError(t, lock.Close())
		}
	}
	t.Cleanup(unlock)
	return dir, unlock
}

// WriteTemp writes a file in a new temporary directory, and returns its path.
func WriteTemp(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, data, 0o644))
	return path
}

// SampleISOBytes returns the content of the sample ISO.
func SampleISOBytes(t *testing.T) []byte {
	iso, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	return iso
}

// SHA512 returns the sum of data in hex.
func SHA512(data []byte) string { return fmt.Sprintf("%x", sha512.Sum512(data)) }

// Version fetches and parses a version.yaml.
func (r Running) Version(path string) metadata.Version {
	r.t.Helper()
	version, err := metadata.ParseVersion([]byte(r.Get(path).Body))
	require.NoError(r.t, err)
	return version
}
