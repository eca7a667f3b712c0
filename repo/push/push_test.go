package push

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/catalogtest"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// pushTo pushes a release to an in-memory registry. intercept may answer in its place.
func pushTo(t *testing.T, release repotest.Release, opts Options, intercept func(http.ResponseWriter, *http.Request) bool) (Result, error) {
	t.Helper()
	memory := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept == nil || !intercept(w, r) {
			memory.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	target, err := ParseTarget(server.URL + "/site/a")
	require.NoError(t, err)
	catalog := catalogtest.Open(t, release)
	plan, err := NewPlan(t.Context(), catalog, release.Names(), target)
	require.NoError(t, err)
	opts.retries = httpio.Limits{Tries: 3, FirstPause: time.Millisecond}
	opts.Username, opts.Password = "admin", "hunter2" // and so not this machine's credential store
	return Run(t.Context(), catalog, plan, opts)
}

func TestEveryImageArrivesUnderItsPathWithItsID(t *testing.T) {
	release := catalogtest.EveryForm()
	ids := map[string]string{}
	for _, image := range release.Images() {
		ids[image.Name] = image.ID().String()
	}
	for _, original := range []bool{false, true} {
		result, err := pushTo(t, release, Options{OriginalLayers: original}, nil)
		require.NoError(t, err)
		require.Len(t, result.Images, len(ids))
		for _, pushed := range result.Images {
			_, path, _ := strings.Cut(pushed.Name, "/")
			assert.True(t, strings.HasSuffix(pushed.Destination, "/site/a/"+path), pushed.Destination)
			image, err := remote.Image(pushed.reference)
			require.NoError(t, err)
			require.NoError(t, validate.Image(image, validate.Fast))
			manifest, err := image.Manifest()
			require.NoError(t, err)
			assert.Equal(t, ids[pushed.Name], manifest.Config.Digest.String())
			if path == "rancher/harvester:v1.8.0" {
				assert.Equal(t, !original, strings.HasSuffix(string(manifest.Layers[0].MediaType), "zstd"))
			}
		}
	}
}

func TestDamagedArchiveLeavesTheOthersPushed(t *testing.T) {
	_, release := repotest.Sample()
	damaged := release.Archives[0]
	release.Files = map[string][]byte{damaged.Path(): damaged.Bytes()[:999]}
	result, err := pushTo(t, release, Options{}, nil)
	require.NoError(t, err)
	var failed []string
	for _, image := range result.Images {
		if image.Digest == "" {
			assert.Contains(t, image.Error, damaged.Path())
			failed = append(failed, image.Name)
		}
	}
	assert.ElementsMatch(t, damaged.Names(), failed)
}

func TestRegistryThatFailsUsIsExplained(t *testing.T) {
	_, release := repotest.Sample()
	for says, test := range map[string]struct {
		method, path string
		status       int
		body         string
	}{
		"docker login":           {http.MethodPost, "/uploads/", http.StatusUnauthorized, ""},
		"no such repository":     {http.MethodPost, "/uploads/", http.StatusNotFound, ""},
		"with zstd layers":       {http.MethodPut, "/manifests/", http.StatusBadRequest, `{"errors":[{"code":"MANIFEST_INVALID"}]}`},
		"checking it afterwards": {http.MethodPut, "/manifests/", http.StatusCreated, ""}, // accepted and lost
		"serves manifest":        {http.MethodGet, "/manifests/", http.StatusOK, "{}"},
	} {
		_, err := pushTo(t, release, Options{}, func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method != test.method || !strings.Contains(r.URL.Path, test.path) {
				return false
			}
			w.WriteHeader(test.status)
			_, _ = io.WriteString(w, test.body)
			return true
		})
		require.ErrorContains(t, err, says)
		assert.NotRegexp(t, "\n|hunter2", err.Error())
	}
}

func TestImagesThatShareALayerReportTheRefusalAndNotItsEcho(t *testing.T) {
	archive := repotest.Archive{Name: "apps"}
	for i := range uint64(40) {
		archive.Images = append(archive.Images, repotest.Image{
			Name: fmt.Sprint("docker.io/team/app:", i), Layers: []repotest.Layer{repotest.NewLayer(0, 100), repotest.NewLayer(i+1, 100)},
		})
	}
	for range 3 {
		_, err := pushTo(t, repotest.Release{Version: "v1.8.0", Archives: []repotest.Archive{archive}}, Options{}, func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPost {
				w.WriteHeader(http.StatusForbidden)
			}
			return r.Method == http.MethodPost
		})
		require.ErrorIs(t, err, ErrDenied)
	}
}

func TestPlan(t *testing.T) {
	image := func(name string, seed uint64) repotest.Image {
		return repotest.Image{Name: name, Layers: []repotest.Layer{repotest.NewLayer(seed, 100)}}
	}
	catalog := catalogtest.Open(t, repotest.Release{Version: "v1.8.0", Archives: []repotest.Archive{{Name: "apps", Images: []repotest.Image{
		image("docker.io/team/app:1", 1), image("ghcr.io/team/app:1", 1), image("quay.io/team/app:1", 2), image("registry.k8s.io/pause:3", 3),
	}}}})
	target := Target{Host: "harbor"}
	plan, err := NewPlan(t.Context(), catalog, []string{"docker.io/team/app:1", "ghcr.io/team/app:1", "registry.k8s.io/pause:3"}, target)
	require.NoError(t, err)
	assert.Equal(t, []string{"team"}, plan.Projects)
	assert.Equal(t, []string{"harbor/pause:3"}, plan.WithoutProject)
	assert.Equal(t, []string{"docker.io", "ghcr.io", "registry.k8s.io"}, plan.Origins)

	_, err = NewPlan(t.Context(), catalog, []string{"docker.io/team/app:1", "quay.io/team/app:1"}, target)
	assert.ErrorContains(t, err, "differ and would both be harbor/team/app:1")
}

func TestParseTarget(t *testing.T) {
	for text, want := range map[string]Target{
		"harbor":                   {Host: "harbor"},
		"https://harbor.test/a/b/": {Host: "harbor.test", Prefix: "a/b"},
		"http://[::1]:5000":        {Host: "[::1]:5000", PlainHTTP: true},
	} {
		got, err := ParseTarget(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"", "/a", "harbor/UPPER", "harbor/a:v1", "harbor/a/../b", "docker://harbor", "me:hunter2@harbor"} {
		_, err := ParseTarget(text)
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

// recorder stands for the network, and lets nothing out.
type recorder chan string

func (r recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	r <- request.URL.Scheme
	return nil, http.ErrSchemeMismatch
}

func TestPrivateAddressGetsNoPlainHTTPUnlessAsked(t *testing.T) {
	_, release := repotest.Sample()
	catalog := catalogtest.Open(t, release)
	for _, plain := range []bool{false, true} {
		plan, err := NewPlan(t.Context(), catalog, release.Names(), Target{Host: "10.0.0.5:5000", PlainHTTP: plain})
		require.NoError(t, err)
		network := make(recorder, 100)
		_, err = Run(t.Context(), catalog, plan, Options{Transport: network, Username: "admin", Password: "hunter2"})
		require.Error(t, err)
		sawHTTP := false
		for len(network) > 0 {
			sawHTTP = <-network == "http" || sawHTTP
		}
		assert.Equal(t, plain, sawHTTP)
		if !plain {
			assert.ErrorIs(t, err, ErrNoTLS)
		}
	}
}
