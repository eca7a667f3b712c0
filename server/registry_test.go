package server_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

func (r running) pull(image string) v1.Image {
	r.t.Helper()
	reference, err := name.ParseReference(r.Listener.Addr().String() + "/" + image)
	require.NoError(r.t, err)
	pulled, err := remote.Image(reference)
	require.NoError(r.t, err)
	return pulled
}

func errorCodeOf(t *testing.T, got reply) string {
	t.Helper()
	var body struct {
		Errors []struct{ Code, Message string }
	}
	require.NoError(t, json.Unmarshal([]byte(got.body), &body), got.body)
	require.Len(t, body.Errors, 1)
	require.NotEmpty(t, body.Errors[0].Message)
	return body.Errors[0].Code
}

// validate.Image reads every layer as gzip, whatever its type, so other layers get its fast
// form. go-containerregistry then fetches each, checks its digest and decompresses it.
func requireValid(t *testing.T, image v1.Image, saved repotest.Image, layerType types.MediaType) {
	t.Helper()
	if layerType == types.OCILayer {
		require.NoError(t, validate.Image(image))
	} else {
		require.NoError(t, validate.Image(image, validate.Fast))
	}
	id, err := image.ConfigName()
	require.NoError(t, err)
	require.Equal(t, saved.ID().String(), id.String())
	layers, err := image.Layers()
	require.NoError(t, err)
	require.Len(t, layers, len(saved.Layers))
	for i, layer := range layers {
		mediaType, err := layer.MediaType()
		require.NoError(t, err)
		require.Equal(t, layerType, mediaType)
		plain, err := layer.Uncompressed()
		require.NoError(t, err)
		diffID, err := digest.FromReader(plain)
		require.NoError(t, err)
		require.NoError(t, plain.Close())
		require.Equal(t, saved.Layers[i].DiffID(), diffID)
	}
}

func TestGoContainerregistryValidatesEveryImage(t *testing.T) {
	zstd, original := serving(t, server.Config{}), serving(t, server.Config{OriginalLayers: true})
	for _, saved := range newSample.Images() {
		requireValid(t, zstd.pull(saved.Name), saved, types.OCILayerZStd)
		requireValid(t, original.pull(saved.Name), saved, types.OCIUncompressedLayer)
	}
	for _, form := range []repotest.Form{repotest.FormContainerd, repotest.FormCrane} {
		release := repotest.Release{Version: "v1.8.0", Archives: []repotest.Archive{{Name: "gzip", Form: form, Images: newSample.Images()}}}
		s := servingSources(t, release.Dir(t))
		for _, saved := range release.Images() {
			requireValid(t, s.pull(saved.Name), saved, types.OCILayer)
		}
	}
}

func TestHeadAndGetAgreeUnderEveryName(t *testing.T) {
	s := serving(t, server.Config{})
	want := s.get(shellManifest)
	sum := digest.FromString(want.body).String()
	assert.Equal(t, sum, want.header.Get("Docker-Content-Digest"))
	for _, path := range []string{shellManifest + "?ns=docker.io", "/v2/docker.io/rancher/shell/manifests/v0.5.0", "/v2/rancher/shell/manifests/" + sum} {
		assert.Equal(t, want, s.get(path), path)
	}
	for _, path := range []string{shellManifest, "/v2/rancher/shell/blobs/" + sum, "/v2/", "/v2/_catalog", "/v2/alpine/tags/list", "/v2/absent/tags/list"} {
		got, head := s.get(path), s.do(http.MethodHead, path)
		assert.Equal(t, reply{got.status, got.header, ""}, head, path)
	}
	assert.Equal(t, want.body[10:], s.get("/v2/rancher/shell/blobs/"+sum, "Range", "bytes=10-").body)
}

func TestRegistryErrors(t *testing.T) {
	s := serving(t, server.Config{})
	absent, config := digest.FromString("absent").String(), newSample.Images()[0].ID().String()
	for _, c := range []struct {
		request string
		status  int
		code    string
	}{
		{"GET /v2/absent/manifests/v1", 404, "NAME_UNKNOWN"},
		{"GET " + shellManifest + "?ns=quay.io", 404, "NAME_UNKNOWN"},
		{"GET /v2/rancher/shell/manifests/v9", 404, "MANIFEST_UNKNOWN"},
		{"GET /v2/rancher/shell/manifests/" + absent, 404, "MANIFEST_UNKNOWN"},
		{"GET /v2/rancher/shell/manifests/" + config, 404, "MANIFEST_UNKNOWN"},
		{"GET /v2/rancher/shell/blobs/" + absent, 404, "BLOB_UNKNOWN"},
		{"GET /v2/rancher/shell/blobs/sha256:short", 400, "DIGEST_INVALID"},
		{"GET /v2/_catalog?n=-1", 400, "UNSUPPORTED"},
		{"GET /v2/rancher/shell/referrers/" + absent, 404, "UNSUPPORTED"},
		{"POST /v2/rancher/shell/blobs/uploads/", 405, "UNSUPPORTED"},
		{"PUT " + shellManifest, 405, "UNSUPPORTED"},
		{"DELETE /v2/rancher/shell/blobs/" + config, 405, "UNSUPPORTED"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		got := s.do(method, path)
		assert.Equal(t, c.status, got.status, c.request)
		assert.Equal(t, c.code, errorCodeOf(t, got), c.request)
	}
}

func TestPaging(t *testing.T) {
	s := servingSources(t, oldSample.Dir(t), newSample.Dir(t))
	first := s.get("/v2/rancher/fleet/tags/list?n=1")
	assert.JSONEq(t, `{"name":"rancher/fleet","tags":["v0.14.1"]}`, first.body)
	assert.Equal(t, `</v2/rancher/fleet/tags/list?last=v0.14.1&n=1>; rel="next"`, first.header.Get("Link"))
	last := s.get("/v2/rancher/fleet/tags/list?last=v0.14.1&n=1")
	assert.JSONEq(t, `{"name":"rancher/fleet","tags":["v0.15.0"]}`, last.body)
	assert.Empty(t, last.header.Get("Link"))
	assert.JSONEq(t, `{"repositories":[]}`, s.get("/v2/_catalog?n=0").body)

	paged, err := crane.Catalog(s.Listener.Addr().String(), func(o *crane.Options) { o.Remote = []remote.Option{remote.WithPageSize(2)} })
	require.NoError(t, err)
	assert.Len(t, paged, 11)
	assert.IsIncreasing(t, paged)
}

func TestWhileAnArchiveIsBeingIndexed(t *testing.T) {
	cacheDir, release := heldCache(t)
	patient := serving(t, server.Config{CacheDir: cacheDir, IndexWait: time.Hour})
	assert.Equal(t, http.StatusNotFound, patient.get("/v2/absent/manifests/v1").status)
	assert.Equal(t, http.StatusNotFound, patient.get("/v2/rancher/shell/manifests/absent").status)
	assert.False(t, jsonAt[api.Images](patient, "/api/v1/images").Complete)

	got := serving(t, server.Config{CacheDir: cacheDir, IndexWait: time.Millisecond}).get(shellManifest)
	assert.Equal(t, http.StatusServiceUnavailable, got.status)
	assert.NotEmpty(t, got.header.Get("Retry-After"))

	release()
	assert.Equal(t, http.StatusOK, patient.get(shellManifest).status)
}

func TestALazyIndexWaitsForARequestThatNeedsIt(t *testing.T) {
	s := serving(t, server.Config{LazyIndex: true})
	for _, path := range []string{squashfs, "/readyz", "/readyz/registry", "/api/v1/release", "/v2/", "/v2/_catalog", "/v2/absent/manifests/v1"} {
		s.get(path)
	}
	for _, archive := range jsonAt[api.Status](s, "/api/v1/status").Archives {
		assert.Equal(t, api.IndexPending, archive.State)
	}
	assert.Equal(t, http.StatusOK, s.get(shellManifest).status)
	s.awaitStatus("/readyz/registry", http.StatusOK)
}

func TestADamagedArchiveIsReportedAndTheRestServed(t *testing.T) {
	release, damaged := newSample, newSample.Archives[0]
	release.Files = map[string][]byte{damaged.Path(): damaged.Bytes()[:5000]}
	s := servingSources(t, release.Dir(t))
	got := s.get(shellManifest)
	assert.Equal(t, http.StatusInternalServerError, got.status)
	assert.Contains(t, got.body, damaged.Path())
	assert.Equal(t, http.StatusOK, s.get("/v2/alpine/manifests/3").status)
	assert.Contains(t, s.get("/readyz/registry").body, damaged.Path()+" is damaged")
	assert.Equal(t, http.StatusOK, s.get("/readyz").status)
	assert.Equal(t, api.IndexFailed, jsonAt[api.Status](s, "/api/v1/status").Archives[0].State)
}

func TestMissesAreRecordedAndBounded(t *testing.T) {
	s := serving(t, server.Config{})
	for range 2 {
		s.do(http.MethodHead, "/v2/team/app/manifests/v1?ns=quay.io")
	}
	s.get(shellManifest)
	misses := jsonAt[api.Misses](s, "/api/v1/misses").Images
	require.Len(t, misses, 1)
	assert.Equal(t, api.Miss{Name: "quay.io/team/app:v1", Requests: 2, LastAsked: misses[0].LastAsked, LastClient: "127.0.0.1"}, misses[0])

	for i := range 600 {
		s.get("/v2/" + strings.Repeat("x", i/2+1) + "/manifests/" + string(rune('a'+i%2)))
	}
	assert.Len(t, jsonAt[api.Misses](s, "/api/v1/misses").Images, 500)
}

func FuzzRegistryPaths(f *testing.F) {
	handler := newServer(f, server.Config{})
	f.Add("rancher/shell/manifests/v0.5.0", "ns=docker.io", "bytes=1-")
	f.Add("alpine/blobs/"+newSample.Archives[1].Images[2].Layers[0].DiffID().String(), "", "bytes=-5")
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
