package pull_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gofrs/flock"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/diskspace"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/pull"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

var (
	base  = repotest.NewLayer(0, 5000)
	bulky = repotest.Layer(repotest.Tar(repotest.File{Path: "bulk", Data: repotest.Noise(1, 1<<20)}))
)

func (o *origin) layerOf(image ocispec.Descriptor, i int) digest.Digest {
	var manifest ocispec.Manifest
	require.NoError(o.t, json.Unmarshal(o.Blobs[image.Digest], &manifest))
	return manifest.Layers[i].Digest
}

func (o *origin) requireTag(path, tag string, want ocispec.Descriptor) {
	o.t.Helper()
	manifest, err := o.served().OpenManifest(o.t.Context(), o.host+"/"+path, tag, false)
	require.NoError(o.t, err)
	defer manifest.Close()
	require.Equal(o.t, want.Digest, manifest.Digest)
	require.Equal(o.t, want.MediaType, manifest.MediaType)
}

func platforms(t *testing.T, texts ...string) (opts pull.Options) {
	for _, text := range texts {
		platform, err := pull.ParsePlatform(text)
		require.NoError(t, err)
		opts.Platforms = append(opts.Platforms, platform)
	}
	return opts
}

func TestDigestsStayAndASharedLayerComesOnce(t *testing.T) {
	o := newOrigin(t)
	amd64 := o.Image("amd64", base, repotest.NewLayer(1, 900))
	index := o.Upload(o.host+"/team/app:v1", o.Index(amd64, o.Image("arm64", base)))
	pinned := o.Upload(o.host+"/team/other:v1", o.Image("amd64", base, base))
	chart := o.Upload(o.host+"/charts/app:1.0.0", o.Chart("app", "1.0.0"))
	names := func() []string {
		return []string{"team/app:v1", "team/other:v1@" + pinned.Digest.String(), "charts/app:1.0.0", "team/app:v1"}
	}
	var most, total atomic.Int64
	result := o.pull(pull.Options{Jobs: 1, Progress: func(done, of int64) { most.Store(done); total.Store(of) }}, names()...)

	require.Len(t, result.Images, 3)
	assert.Equal(t, []string{"linux/amd64", "linux/arm64"}, result.Images[0].Platforms)
	assert.Len(t, o.downloads(o.layerOf(amd64, 0)), 1)
	assert.Greater(t, total.Load(), result.BytesDownloaded)
	assert.Equal(t, total.Load(), most.Load())
	o.requireTag("team/app", "v1", index)
	o.requireTag("team/other", pinned.Digest.String(), pinned)
	o.requireTag("charts/app", "1.0.0", chart)
	for blob := range o.Blobs {
		assert.FileExists(t, o.path(blob))
	}

	before, err := os.Stat(filepath.Join(o.dir, "index.json"))
	require.NoError(t, err)
	again := o.pull(pull.Options{}, names()...)
	assert.Zero(t, again.BytesDownloaded)
	assert.Equal(t, result.BlobsDownloaded, again.BlobsReused)
	after, err := os.Stat(filepath.Join(o.dir, "index.json"))
	require.NoError(t, err)
	assert.True(t, os.SameFile(before, after), "a server would index the layout again")
}

func TestPlatformsAreChosenAndAddUp(t *testing.T) {
	o := newOrigin(t)
	i386, amd64, arm64 := o.Image("386", base), o.Image("amd64", base), o.Image("arm64", bulky)
	v3 := o.Image("amd64", repotest.NewLayer(3, 100))
	v3.Platform.Variant = "v3"
	attest := func(image ocispec.Descriptor) ocispec.Descriptor {
		attestation := o.Artifact("application/vnd.in-toto+json", nil, []byte(image.Digest))
		attestation.Platform = &ocispec.Platform{OS: "unknown", Architecture: "unknown"}
		attestation.Annotations = map[string]string{"vnd.docker.reference.digest": image.Digest.String()}
		return attestation
	}
	index := o.Upload(o.host+"/app:v1", o.Index(i386, amd64, v3, arm64, attest(amd64), attest(arm64)))
	o.Upload(o.host+"/app:arm", arm64)

	result := o.pull(platforms(t, "amd64", "linux/s390x"), "app:v1", "app:arm")
	assert.Equal(t, []string{"linux/amd64", "linux/amd64/v3"}, result.Images[0].Platforms)
	assert.Equal(t, []string{"linux/s390x"}, result.Images[0].MissingPlatforms)
	assert.EqualError(t, result.Images[1].Err, "it is not built for the platforms that were asked for: it has linux/arm64")
	assert.FileExists(t, o.path(attest(amd64).Digest))
	assert.NoFileExists(t, o.path(attest(arm64).Digest))
	assert.NoFileExists(t, o.path(o.layerOf(arm64, 0)))
	o.requireTag("app", "v1", index)
	assert.NoError(t, o.served().CheckPull(t.Context(), o.host+"/app@"+index.Digest.String(), "amd64"))
	assert.Error(t, o.served().CheckPull(t.Context(), o.host+"/app:v1", "arm64"))

	assert.ErrorIs(t, o.pull(platforms(t, "linux/riscv64"), "app:v1").Images[0].Err, pull.ErrNoPlatform)
	o.pull(platforms(t, "linux/aarch64"), "app:v1")
	for _, architecture := range []string{"amd64", "arm64"} {
		assert.NoError(t, o.served().CheckPull(t.Context(), o.host+"/app:v1", architecture))
	}
	for _, wrong := range []string{"", "linux", "linux/", "a/b/c/d", "linux/*"} {
		_, err := pull.ParsePlatform(wrong)
		assert.Error(t, err, wrong)
	}
}

func TestSignaturesAndReferrersComeAlong(t *testing.T) {
	for _, hasAPI := range []bool{true, false} {
		o := newOrigin(t, registry.WithReferrersSupport(hasAPI))
		attach := func(subject ocispec.Descriptor, text string) (string, ocispec.Descriptor) {
			referrer := o.Artifact("example/"+text, &subject, []byte(text))
			name := o.host + "/app@" + referrer.Digest.String()
			return name, o.Upload(name, referrer)
		}
		amd64 := o.Image("amd64", base)
		index := o.Upload(o.host+"/app:v1", o.Index(amd64))
		tag, signature := o.Signature(index)
		o.Upload(o.host+"/app:"+tag, signature)
		sbomName, sbom := attach(amd64, "sbom")
		countersignature, _ := attach(sbom, "countersignature")

		assert.Empty(t, o.pull(pull.Options{SkipReferrers: true}, "app:v1").Images[0].Referrers)
		assert.ElementsMatch(t, []string{o.host + "/app:" + tag, sbomName, countersignature}, o.pull(pull.Options{}, "app:v1").Images[0].Referrers)
		o.requireTag("app", tag, signature)
		referrers, err := o.served().Referrers(t.Context(), o.host+"/app", amd64.Digest)
		require.NoError(t, err)
		require.Len(t, referrers, 1)
		assert.Equal(t, sbom.Digest, referrers[0].Digest)
	}
}

func TestReferrersInPagesAndOneThatFails(t *testing.T) {
	o := newOrigin(t)
	image := o.Upload(o.host+"/app:v1", o.Image("amd64", base))
	pages := []ocispec.Descriptor{o.Artifact("example/a", nil, []byte("a")), o.Artifact("example/b", nil, []byte("b")), o.Artifact("example/deleted", nil, nil)}
	for _, referrer := range pages[:2] {
		o.Upload(o.host+"/app@"+referrer.Digest.String(), referrer)
	}
	lists := [][]byte{o.Blobs[o.Index(pages[0]).Digest], o.Blobs[o.Index(pages[1:]...).Digest]}
	o.behave(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case strings.HasSuffix(r.URL.Path, "/blobs/"+digest.FromString("a").String()):
			w.WriteHeader(http.StatusInternalServerError)
		case !strings.HasSuffix(r.URL.Path, "/referrers/"+image.Digest.String()):
			return false
		case r.URL.RawQuery == "":
			w.Header().Set("Link", "<"+r.URL.Path+`?page=2>; rel="next"`)
			_, _ = w.Write(lists[0])
		default:
			_, _ = w.Write(lists[1])
		}
		return true
	})
	got := o.pull(pull.Options{}, "app:v1").Images[0]
	assert.Equal(t, []string{o.host + "/app@" + pages[1].Digest.String()}, got.Referrers)
	assert.ErrorIs(t, got.Err, pull.ErrReferrers)
	o.requireTag("app", "v1", image)
}

func TestAFailedImageDoesNotLoseTheRest(t *testing.T) {
	o := newOrigin(t)
	good := o.Upload(o.host+"/good:v1", o.Image("amd64", base))
	rotten := o.Upload(o.host+"/rotten:v1", o.Image("amd64", base, repotest.NewLayer(1, 900)))
	gone := o.Image("arm64")
	o.Upload(o.host+"/holed:v1", o.Index(good, gone))
	o.Upload(o.host+"/unshared:v1", o.Image("arm64", base))
	answers := map[string]func(w http.ResponseWriter){
		"/v2/rotten/blobs/" + o.layerOf(rotten, 1).String(): func(w http.ResponseWriter) { _, _ = w.Write(make([]byte, 5000)) },
		"/v2/unshared/blobs/" + o.layerOf(good, 0).String(): func(w http.ResponseWriter) { w.WriteHeader(http.StatusNotFound) },
		"/v2/holed/manifests/" + gone.Digest.String():       func(w http.ResponseWriter) { w.WriteHeader(http.StatusNotFound) },
		"/v2/swapped/manifests/" + gone.Digest.String():     func(w http.ResponseWriter) { _, _ = w.Write(o.Blobs[good.Digest]) },
		"/v2/private/manifests/v1":                          func(w http.ResponseWriter) { http.Error(w, "<html>", http.StatusForbidden) },
		"/v2/limited/manifests/v1": func(w http.ResponseWriter) {
			w.Header().Set("Retry-After", "21600")
			w.WriteHeader(http.StatusTooManyRequests)
		},
		"/v2/portal/manifests/v1":  func(w http.ResponseWriter) { fmt.Fprint(w, "<html>Log in") },
		"/v2/escape/manifests/v1":  func(w http.ResponseWriter) { fmt.Fprint(w, `{"config":{"digest":"sha256:../../x"}}`) },
		"/v2/endless/manifests/v1": func(w http.ResponseWriter) { _, _ = w.Write(make([]byte, 9<<20)) },
		"/v2/ancient/manifests/v1": func(w http.ResponseWriter) {
			w.Header().Set("Content-Type", "application/vnd.docker.distribution.manifest.v1+prettyjws")
		},
	}
	o.behave(func(w http.ResponseWriter, r *http.Request) bool {
		if answers[r.URL.Path] != nil {
			answers[r.URL.Path](w)
		}
		return answers[r.URL.Path] != nil
	})
	cases := [][2]string{
		{"unshared:v1", "lacks the blob"}, {"good:v1", ""}, {"absent:v1", "check the name and its tag"}, {"rotten:v1", "has another digest"},
		{"holed:v1", "lacks linux/arm64"}, {"swapped@" + gone.Digest.String(), "has another digest"},
		{"private:v1", "answered 403 Forbidden; check the name, or run `docker login"}, {"limited:v1", "run it again later"},
		{"portal:v1", "is a registry"}, {"escape:v1", "invalid checksum digest"}, {"endless:v1", "has more than"}, {"ancient:v1", "schema 1"},
	}
	var names []string
	for _, c := range cases {
		names = append(names, c[0])
	}
	for i, image := range o.pull(pull.Options{Jobs: 1}, names...).Images {
		assert.Contains(t, image.Error, cases[i][1], image.Name)
		assert.Equal(t, cases[i][1] == "", image.Digest != "", image.Name)
	}
	assert.Len(t, o.served().Images().Images, 1)
	o.requireTag("good", "v1", good)

	result, err := pull.Run(t.Context(), o.dir, []string{testkit.FreeAddress(t) + "/app:v1"}, quickly(pull.Options{}))
	require.NoError(t, err)
	assert.Regexp(t, "connection refused.*check the network", result.Images[0].Error)
	o.requireTag("good", "v1", good)
}

// cutAt sends a blob's first bytes, calls then, and breaks the connection.
func (o *origin) cutAt(blob digest.Digest, length int, then func(*http.Request)) {
	o.behave(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, blob.String()) || r.Header.Get("Range") != "" {
			return false
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(o.Blobs[blob])))
		_, _ = w.Write(o.Blobs[blob][:length])
		_ = http.NewResponseController(w).Flush()
		then(r)
		panic(http.ErrAbortHandler)
	})
}

func TestABrokenTransferGoesOnFromItsLastByte(t *testing.T) {
	o := newOrigin(t)
	image := o.Upload(o.host+"/app:v1", o.Image("amd64", bulky))
	o.cutAt(o.layerOf(image, 0), 600_000, func(*http.Request) {})
	require.NoError(t, o.pull(pull.Options{}, "app:v1").Images[0].Err)
	assert.Equal(t, []string{"", "bytes=600000-"}, o.downloads(o.layerOf(image, 0)))
	o.requireTag("app", "v1", image)
}

func TestAnInterruptedRunKeepsWhatItHasAndResumes(t *testing.T) {
	for _, damage := range []bool{false, true} {
		o := newOrigin(t)
		small, large := o.Upload(o.host+"/app:small", o.Image("amd64", base)), o.Upload(o.host+"/app:large", o.Image("amd64", bulky))
		layer := o.layerOf(large, 0)
		partial := filepath.Join(o.dir, ".pull", layer.Encoded()+".partial")
		o.cutAt(layer, 600_000, func(r *http.Request) { <-r.Context().Done() })
		ctx, interrupt := context.WithCancel(t.Context())
		_, err := pull.Run(ctx, o.dir, []string{o.host + "/app:small", o.host + "/app:large"}, quickly(pull.Options{Jobs: 1, Progress: func(done, _ int64) {
			if done > 500_000 {
				interrupt()
			}
		}}))
		interrupt()
		require.ErrorIs(t, err, context.Canceled)
		o.requireTag("app", "small", small)
		assert.Len(t, o.served().Images().Images, 1)

		kept, err := os.ReadFile(partial)
		require.NoError(t, err)
		require.Greater(t, len(kept), 400_000)
		want := []string{fmt.Sprintf("bytes=%d-", len(kept))}
		if damage {
			kept[7] ^= 1
			require.NoError(t, os.WriteFile(partial, kept, 0o644))
			want = append(want, "")
		}
		o.behave(nil)
		o.pull(pull.Options{}, "app:large")
		assert.Equal(t, want, o.downloads(layer))
		assert.NoFileExists(t, partial)
		o.requireTag("app", "large", large)
	}
}

func TestAnotherRunRepairsTheLayoutAndFollowsAMovedTag(t *testing.T) {
	o := newOrigin(t)
	first := o.Upload(o.host+"/app:v1", o.Image("amd64", base))
	o.pull(pull.Options{}, "app:v1")
	for _, blob := range []digest.Digest{first.Digest, o.layerOf(first, 0)} {
		require.NoError(t, os.WriteFile(o.path(blob), make([]byte, len(o.Blobs[blob])), 0o644))
	}
	assert.EqualValues(t, 1, o.pull(pull.Options{}, "app:v1").BlobsDownloaded)
	o.requireTag("app", "v1", first)

	second := o.Upload(o.host+"/app:v1", o.Image("amd64", base, bulky))
	assert.Equal(t, first.Digest, o.pull(pull.Options{}, "app:v1").Images[0].Replaced)
	o.requireTag("app", "v1", second)
}

func TestALayoutOfAnotherProgramKeepsItsEntries(t *testing.T) {
	o := newOrigin(t)
	image := o.Upload(o.host+"/app:v1", o.Image("amd64", base))
	tag, signature := o.Signature(image)
	o.Name(o.host+"/app:v1", signature, "kind", "dev.hauler/sigs")
	o.Name(o.host+"/app:v1", image, "kind", "dev.hauler/image")
	o.dir = o.Dir()
	assert.Empty(t, o.pull(pull.Options{}, "app:v1").Images[0].Replaced)
	o.requireTag("app", tag, signature)
	o.requireTag("app", "v1", image)
}

func TestPlacesThatAreRefused(t *testing.T) {
	run := func(dir string, names ...string) error {
		_, err := pull.Run(t.Context(), dir, names, quickly(pull.Options{}))
		return err
	}
	dir := t.TempDir()
	notes := filepath.Join(dir, "index.json")
	require.NoError(t, os.WriteFile(notes, []byte("mine"), 0o644))
	assert.ErrorIs(t, run(dir), outfile.ErrRefused)
	assert.ErrorIs(t, run(notes), outfile.ErrRefused)
	assert.NoDirExists(t, filepath.Join(dir, ".pull"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "oci-layout"), nil, 0o644))
	assert.ErrorContains(t, run(dir), "index.json is damaged")
	kept, err := os.ReadFile(notes)
	require.NoError(t, err)
	assert.Equal(t, "mine", string(kept))

	o := newOrigin(t)
	require.NoError(t, run(o.dir))
	other := flock.New(filepath.Join(o.dir, ".pull", "lock"))
	require.NoError(t, other.Lock())
	assert.ErrorContains(t, run(o.dir), "another pull is writing there")
	require.NoError(t, other.Close())

	huge := ocispec.Descriptor{Digest: digest.FromString("huge"), Size: 1 << 60}
	o.Upload(o.host+"/app:v1", o.Manifest(ocispec.Manifest{Config: o.Blob("example/model", []byte("{}")), Layers: []ocispec.Descriptor{huge}}))
	assert.ErrorIs(t, run(o.dir, o.host+"/app:v1"), diskspace.ErrNoSpace)
	assert.Empty(t, o.downloads(huge.Digest))
}
