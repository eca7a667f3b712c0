//go:build integration

package programs_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

const list = "/api/v1/programs"

var otherArchitecture = map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func offered(s servertest.Running) []api.Program {
	return servertest.GetJSON[api.Programs](s, list).Programs
}

func TestEachArchitectureIsOfferedUnderEveryPrefix(t *testing.T) {
	other := testkit.TinyIsotool{Architecture: otherArchitecture, Version: "v1.2.3"}.Build(t)
	s := servertest.Start(t, server.Config{
		Programs: []string{other}, OfferExecutable: true, Version: "v4.5.6",
		ExternalURL: &url.URL{Scheme: "https", Host: "proxy.example", Path: "/mirror"},
	})
	describe := func(file, architecture, version string) api.Program {
		data := read(t, file)
		return api.Program{OS: "linux", Architecture: architecture, Version: version, Path: "/programs/isotool-linux-" + architecture, Size: int64(len(data)), Digest: digest.FromBytes(data)}
	}
	want := []api.Program{describe(other, otherArchitecture, "v1.2.3"), describe(os.Args[0], runtime.GOARCH, "v4.5.6")}
	for _, prefix := range []string{"", "/releases/v1.8.0"} {
		got := servertest.GetJSON[api.Programs](s, prefix+list).Programs
		require.Len(t, got, 2)
		got[1].Dynamic = false // That depends on how this test was built.
		assert.Equal(t, want, got)
		for _, program := range got {
			assert.Equal(t, program.Digest, digest.FromString(s.Get(prefix+program.Path).Body))
		}
	}
	rest := s.Get(want[0].Path, "Range", "bytes=100-", "If-Range", `"`+want[0].Digest.String()+`"`)
	assert.Equal(t, http.StatusPartialContent, rest.Status)
	assert.Equal(t, digest.FromBytes(read(t, other)[100:]), digest.FromString(rest.Body))
	assert.Equal(t, http.StatusNotFound, s.Get("/programs/isotool-linux-riscv64").Status)
}

func TestAProgramThatEmbedsTheServerIsNotOffered(t *testing.T) {
	assert.JSONEq(t, `{"programs": []}`, servertest.Start(t, server.Config{}).Get(list).Body)
}

func TestAGivenDynamicBuildIsOfferedWithAWarning(t *testing.T) {
	var log bytes.Buffer
	s := servertest.Start(t, server.Config{
		Programs: []string{testkit.TinyIsotool{Library: "libc.so.6", Version: "given"}.Build(t)}, OfferExecutable: true,
		LazyIndex: true, Logger: slog.New(slog.NewTextHandler(&log, nil)),
	})
	assert.Contains(t, log.String(), "CGO_ENABLED=0")
	programs := offered(s)
	require.Len(t, programs, 1)
	assert.True(t, programs[0].Dynamic)
	assert.Equal(t, "given", programs[0].Version, "it takes the place of the running executable")
}

func TestAProgramThatChangesOnDisk(t *testing.T) {
	original := read(t, testkit.TinyIsotool{}.Build(t))
	replaced, overwritten := servertest.WriteTemp(t, "isotool", original), servertest.WriteTemp(t, "isotool", original)

	s := servertest.Start(t, server.Config{Programs: []string{replaced}})
	require.NoError(t, os.Rename(servertest.WriteTemp(t, "new", []byte("another build")), replaced))
	program := offered(s)[0]
	assert.Equal(t, digest.FromBytes(original), program.Digest)
	assert.Equal(t, program.Digest, digest.FromString(s.Get(program.Path).Body))

	s = servertest.Start(t, server.Config{Programs: []string{overwritten}})
	require.Len(t, offered(s), 1)
	require.NoError(t, os.WriteFile(overwritten, append(original, 0), 0o644))
	for _, path := range []string{list, program.Path} {
		got := s.Get(path)
		assert.Equal(t, http.StatusInternalServerError, got.Status)
		assert.Contains(t, got.Body, "restart the server")
	}
}

func TestOnlyAWholeLinuxIsotoolIsTaken(t *testing.T) {
	good := testkit.TinyIsotool{}.Build(t)
	whole := read(t, good)
	for message, files := range map[string][]string{
		"built for darwin":   {testkit.TinyIsotool{OS: "darwin"}.Build(t)},
		"is not isotool but": {os.Args[0]},
		"unpack":             {servertest.WriteTemp(t, "upgrade-repo-linux-amd64.tar.gz", repotest.Archive{Compression: repotest.Gzip}.Bytes())},
		"not a regular file": {t.TempDir()},
		"no such file":       {filepath.Join(t.TempDir(), "absent")},
		"cut short":          {servertest.WriteTemp(t, "isotool", whole[:len(whole)/2])},
		"give one of them":   {good, good},
	} {
		_, err := server.New(server.Config{Releases: []server.Release{servertest.OpenRelease(t, repotest.SampleISO())}, CacheDir: t.TempDir(), Programs: files})
		assert.ErrorContains(t, err, message)
	}
}

func TestCloseMayOverlapARequest(t *testing.T) {
	s := servertest.New(t, server.Config{OfferExecutable: true})
	var closing sync.WaitGroup
	closing.Go(func() { assert.NoError(t, s.Close()) })
	s.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, list, nil))
	closing.Wait()
	answer := httptest.NewRecorder()
	s.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, list, nil))
	assert.Equal(t, http.StatusInternalServerError, answer.Code, "a closed server must not claim that it has no program")
}
