package registry_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

func TestGoContainerregistryValidatesEveryImage(t *testing.T) {
	zstd, original := servertest.Start(t, server.Config{}), servertest.Start(t, server.Config{OriginalLayers: true})
	for _, saved := range servertest.NewSample.Images() {
		servertest.RequireValid(t, zstd.Pull(saved.Name), saved, types.OCILayerZStd)
		servertest.RequireValid(t, original.Pull(saved.Name), saved, types.OCIUncompressedLayer)
	}
	for _, form := range []repotest.Form{repotest.FormContainerd, repotest.FormCrane} {
		release := repotest.Release{Version: "v1.8.0", Archives: []repotest.Archive{{Name: "gzip", Form: form, Images: servertest.NewSample.Images()}}}
		s := servertest.StartSources(t, release.Dir(t))
		for _, saved := range release.Images() {
			servertest.RequireValid(t, s.Pull(saved.Name), saved, types.OCILayer)
		}
	}
}

func TestHeadAndGetAgreeUnderEveryName(t *testing.T) {
	s := servertest.Start(t, server.Config{})
	want := s.Get(servertest.ShellManifest)
	sum := digest.FromString(want.Body).String()
	assert.Equal(t, sum, want.Header.Get("Docker-Content-Digest"))
	for _, path := range []string{servertest.ShellManifest + "?ns=docker.io", "/v2/docker.io/rancher/shell/manifests/v0.5.0", "/v2/rancher/shell/manifests/" + sum} {
		assert.Equal(t, want, s.Get(path), path)
	}
	for _, path := range []string{servertest.ShellManifest, "/v2/rancher/shell/blobs/" + sum, "/v2/", "/v2/_catalog", "/v2/alpine/tags/list", "/v2/absent/tags/list"} {
		got, head := s.Get(path), s.Do(http.MethodHead, path)
		assert.Equal(t, servertest.Reply{Status: got.Status, Header: got.Header}, head, path)
	}
	assert.Equal(t, want.Body[10:], s.Get("/v2/rancher/shell/blobs/"+sum, "Range", "bytes=10-").Body)
}

func TestRegistryErrors(t *testing.T) {
	s := servertest.Start(t, server.Config{})
	absent, config := digest.FromString("absent").String(), servertest.NewSample.Images()[0].ID().String()
	for _, c := range []struct {
		request string
		status  int
		code    string
	}{
		{"GET /v2/absent/manifests/v1", 404, "NAME_UNKNOWN"},
		{"GET " + servertest.ShellManifest + "?ns=quay.io", 404, "NAME_UNKNOWN"},
		{"GET /v2/rancher/shell/manifests/v9", 404, "MANIFEST_UNKNOWN"},
		{"GET /v2/rancher/shell/manifests/" + absent, 404, "MANIFEST_UNKNOWN"},
		{"GET /v2/rancher/shell/manifests/" + config, 404, "MANIFEST_UNKNOWN"},
		{"GET /v2/rancher/shell/blobs/" + absent, 404, "BLOB_UNKNOWN"},
		{"GET /v2/rancher/shell/blobs/sha256:short", 400, "DIGEST_INVALID"},
		{"GET /v2/_catalog?n=-1", 400, "UNSUPPORTED"},
		{"GET /v2/rancher/shell/referrers/latest", 400, "DIGEST_INVALID"},
		{"GET /v2/rancher/nothing/referrers/" + absent, 404, "NAME_UNKNOWN"},
		{"GET /v2/rancher/shell/signatures/" + absent, 404, "UNSUPPORTED"},
		{"POST /v2/rancher/shell/blobs/uploads/", 405, "UNSUPPORTED"},
		{"PUT " + servertest.ShellManifest, 405, "UNSUPPORTED"},
		{"DELETE /v2/rancher/shell/blobs/" + config, 405, "UNSUPPORTED"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		got := s.Do(method, path)
		assert.Equal(t, c.status, got.Status, c.request)
		assert.Equal(t, c.code, servertest.ErrorCode(t, got), c.request)
	}
}

func TestPaging(t *testing.T) {
	s := servertest.StartSources(t, servertest.OldSample.Dir(t), servertest.NewSample.Dir(t))
	first := s.Get("/v2/rancher/fleet/tags/list?n=1")
	assert.JSONEq(t, `{"name":"rancher/fleet","tags":["v0.14.1"]}`, first.Body)
	assert.Equal(t, `</v2/rancher/fleet/tags/list?last=v0.14.1&n=1>; rel="next"`, first.Header.Get("Link"))
	last := s.Get("/v2/rancher/fleet/tags/list?last=v0.14.1&n=1")
	assert.JSONEq(t, `{"name":"rancher/fleet","tags":["v0.15.0"]}`, last.Body)
	assert.Empty(t, last.Header.Get("Link"))
	assert.JSONEq(t, `{"repositories":[]}`, s.Get("/v2/_catalog?n=0").Body)

	paged, err := crane.Catalog(s.Listener.Addr().String(), func(o *crane.Options) { o.Remote = []remote.Option{remote.WithPageSize(2)} })
	require.NoError(t, err)
	assert.Len(t, paged, 11)
	assert.IsIncreasing(t, paged)
}

func TestWhileAnArchiveIsBeingIndexed(t *testing.T) {
	cacheDir, unlock := servertest.LockedCache(t)
	patient := servertest.Start(t, server.Config{CacheDir: cacheDir, IndexWait: time.Hour})
	assert.Equal(t, http.StatusNotFound, patient.Get("/v2/absent/manifests/v1").Status)
	assert.Equal(t, http.StatusNotFound, patient.Get("/v2/rancher/shell/manifests/absent").Status)
	assert.False(t, servertest.GetJSON[api.Images](patient, "/api/v1/images").Complete)

	got := servertest.Start(t, server.Config{CacheDir: cacheDir, IndexWait: time.Millisecond}).Get(servertest.ShellManifest)
	assert.Equal(t, http.StatusServiceUnavailable, got.Status)
	assert.NotEmpty(t, got.Header.Get("Retry-After"))

	unlock()
	assert.Equal(t, http.StatusOK, patient.Get(servertest.ShellManifest).Status)
}

func TestALazyIndexWaitsForARequestThatNeedsIt(t *testing.T) {
	s := servertest.Start(t, server.Config{LazyIndex: true})
	for _, path := range []string{servertest.Squashfs, "/readyz", "/readyz/registry", "/api/v1/release", "/v2/", "/v2/_catalog", "/v2/absent/manifests/v1"} {
		s.Get(path)
	}
	for _, archive := range servertest.GetJSON[api.Status](s, "/api/v1/status").Archives {
		assert.Equal(t, api.IndexPending, archive.State)
	}
	assert.Equal(t, http.StatusOK, s.Get(servertest.ShellManifest).Status)
	s.AwaitStatus("/readyz/registry", http.StatusOK)
}

func TestADamagedArchiveIsReportedAndTheRestServed(t *testing.T) {
	release, damaged := servertest.NewSample, servertest.NewSample.Archives[0]
	release.Files = map[string][]byte{damaged.Path(): damaged.Bytes()[:5000]}
	s := servertest.StartSources(t, release.Dir(t))
	got := s.Get(servertest.ShellManifest)
	assert.Equal(t, http.StatusInternalServerError, got.Status)
	assert.Contains(t, got.Body, damaged.Path())
	assert.Equal(t, http.StatusOK, s.Get("/v2/alpine/manifests/3").Status)
	assert.Contains(t, s.Get("/readyz/registry").Body, damaged.Path()+" is damaged")
	assert.Equal(t, http.StatusOK, s.Get("/readyz").Status)
	assert.Equal(t, api.IndexFailed, servertest.GetJSON[api.Status](s, "/api/v1/status").Archives[0].State)
}

func TestMissesAreRecordedAndBounded(t *testing.T) {
	s := servertest.Start(t, server.Config{})
	for range 2 {
		s.Do(http.MethodHead, "/v2/team/app/manifests/v1?ns=quay.io")
	}
	s.Get(servertest.ShellManifest)
	misses := servertest.GetJSON[api.Misses](s, "/api/v1/misses").Images
	require.Len(t, misses, 1)
	assert.Equal(t, api.Miss{Name: "quay.io/team/app:v1", Requests: 2, LastAsked: misses[0].LastAsked, LastClient: "127.0.0.1"}, misses[0])

	for i := range 600 {
		s.Get("/v2/" + strings.Repeat("x", i/2+1) + "/manifests/" + string(rune('a'+i%2)))
	}
	assert.Len(t, servertest.GetJSON[api.Misses](s, "/api/v1/misses").Images, 500)
}

func FuzzRegistryPaths(f *testing.F) {
	handler := servertest.New(f, server.Config{})
	f.Add("rancher/shell/manifests/v0.5.0", "ns=docker.io", "bytes=1-")
	f.Add("alpine/blobs/"+servertest.NewSample.Archives[1].Images[2].Layers[0].DiffID().String(), "", "bytes=-5")
	f.Add("docker.io/rancher/shell/tags/list", "n=1&last=a", "")
	f.Add("../releases/v1.8.0/v2/_catalog", "n=2", "bytes=0-1,3-4")
	f.Fuzz(func(t *testing.T, path, query, ranges string) {
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		request.URL = &url.URL{Path: "/v2/" + path, RawQuery: query}
		request.Header.Set("Range", ranges)
		got := httptest.NewRecorder()
		handler.ServeHTTP(got, request)
		if !strings.Contains(path, "readyz") {
			require.Less(t, got.Code, 500, got.Body.String())
		}
		if sum := got.Header().Get("Docker-Content-Digest"); sum != "" && got.Code == http.StatusOK {
			require.Equal(t, sum, digest.FromBytes(got.Body.Bytes()).String())
		}
	})
}

func TestAnErrorHasOnlyTheKeysOfTheSpec(t *testing.T) {
	got := servertest.Start(t, server.Config{}).Get("/v2/_catalog?n=-1")
	assert.Equal(t, `{"errors":[{"code":"UNSUPPORTED","message":"n must be a whole number, 0 or more"}]}`+"\n", got.Body)
}
