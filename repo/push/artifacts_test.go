package push

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/ocilayout"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const origin = "origin.example/team/app"

// site is an in-memory registry, and the layout that is pushed to it.
type site struct {
	*ocilayout.Layout
	t *testing.T
	// app is where origin lands.
	app       string
	target    Target
	immutable atomic.Bool
}

func newSite(t *testing.T, options ...registry.Option) *site {
	s := &site{Layout: ocilayout.New(t), t: t}
	memory := registry.New(append(options, registry.Logger(log.New(io.Discard, "", 0)))...)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.immutable.Load() && r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/manifests/v1") {
			w.WriteHeader(http.StatusPreconditionFailed)
			return
		}
		memory.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.target.Host = server.Listener.Addr().String()
	s.app = s.target.Host + "/team/app"
	return s
}

// push returns each image by what follows origin in its name.
func (s *site) push(patterns ...string) (map[string]Image, error) {
	indexer := repo.NewIndexer(s.t.TempDir(), nil)
	defer indexer.Close()
	all, err := indexer.ExtraCatalog(s.Dir(), "")
	require.NoError(s.t, err)
	require.NoError(s.t, all.Wait(s.t.Context()))
	catalog, names, err := all.Select(patterns...)
	require.NoError(s.t, err)
	plan, err := NewPlan(s.t.Context(), catalog, names, s.target)
	require.NoError(s.t, err)
	result, err := Run(s.t.Context(), catalog, plan, Options{Username: "admin"})
	images := map[string]Image{}
	for _, image := range result.Images {
		images[strings.TrimPrefix(image.Name, origin)] = image
	}
	return images, err
}

// served returns the digest that a reference in app leads to, and those that it lists.
func (s *site) served(reference string) (top digest.Digest, listed []digest.Digest) {
	ref, err := name.ParseReference(s.app + reference)
	require.NoError(s.t, err)
	stored, err := remote.Get(ref)
	require.NoError(s.t, err)
	var index ocispec.Index
	require.NoError(s.t, json.Unmarshal(stored.Manifest, &index))
	for _, entry := range index.Manifests {
		listed = append(listed, entry.Digest)
	}
	return digest.FromBytes(stored.Manifest), listed
}

func (s *site) requireServes(reference string, want ocispec.Descriptor) {
	s.t.Helper()
	top, _ := s.served(reference)
	require.Equal(s.t, want.Digest, top, reference)
}

func (s *site) image(architecture string, seed uint64) ocispec.Descriptor {
	return s.Image(architecture, repotest.NewLayer(seed, 900))
}

func TestAnImageBringsItsSignatureAndReferrersBesideThoseOfTheSite(t *testing.T) {
	for _, hasAPI := range []bool{true, false} {
		s := newSite(t, registry.WithReferrersSupport(hasAPI))
		index := s.Name(origin+":v1", s.Index(s.image("amd64", 1), s.image("arm64", 2)))
		tag, signature := s.Signature(index)
		s.Name(origin+":"+tag, signature)
		s.Name(origin+":chart", s.Chart("app", "1.0.0"))
		approval := s.Artifact("example/approval", &index, []byte("the site's own"))
		s.Upload(s.app+"@"+approval.Digest.String(), approval)
		want := []string{approval.Digest.String()}
		for _, text := range []string{"a", "b", "c", "d"} {
			want = append(want, s.Name("", s.Artifact("example/sbom", &index, []byte(text))).Digest.String())
		}
		for range 2 {
			images, err := s.push("team/app:v1")
			require.NoError(t, err)
			assert.Len(t, images, 6, "the chart was not chosen")
			assert.Empty(t, images[":v1"].SourceDigest+images[":v1"].Replaced)
			s.requireServes(":v1", index)
			s.requireServes(":"+tag, signature)

			subject, err := name.NewDigest(s.app + "@" + index.Digest.String())
			require.NoError(t, err)
			referrers, err := remote.Referrers(subject)
			require.NoError(t, err)
			list, err := referrers.IndexManifest()
			require.NoError(t, err)
			var got []string
			for _, referrer := range list.Manifests {
				got = append(got, referrer.Digest.String())
			}
			assert.ElementsMatch(t, want, got)
		}
	}
}

func TestAnIndexNeverDropsAPlatformFromItsTag(t *testing.T) {
	for _, nested := range []bool{false, true} {
		s := newSite(t)
		s390x := s.image("s390x", 3)
		before := s.Upload(s.app+":v1", s.Index(s.image("amd64", 4), s390x))
		entries := []ocispec.Descriptor{s.image("amd64", 1), s.image("arm64", 2)}
		if nested {
			entries = []ocispec.Descriptor{s.Index(entries...)}
		}
		ours, want := s.Name(origin+":v1", s.Index(entries...)), []digest.Digest{s390x.Digest}
		for _, entry := range entries {
			want = append(want, entry.Digest)
		}
		for _, replaced := range []string{before.Digest.String(), ""} {
			images, err := s.push()
			require.NoError(t, err)
			_, listed := s.served(":v1")
			assert.ElementsMatch(t, want, listed)
			assert.Equal(t, replaced, images[":v1"].Replaced)
			assert.Equal(t, "linux/s390x", images[":v1"].KeptPlatforms)
			assert.Equal(t, ours.Digest.String(), images[":v1"].SourceDigest)
			s.requireServes("@"+ours.Digest.String(), ours)
		}
	}
}

func TestAnIndexThatLacksAPlatformKeepsItsTagAndNotItsDigest(t *testing.T) {
	s := newSite(t)
	amd64, arm64, left := s.image("amd64", 1), s.image("arm64", 2), s.image("s390x", 3)
	index := s.Name(origin+":v1", s.Index(amd64, arm64, left))
	s.Name(origin+"@"+index.Digest.String(), index)
	delete(s.Blobs, left.Digest)
	images, err := s.push()
	require.ErrorIs(t, err, ErrPartialIndex)
	assert.ErrorContains(t, err, s.app+"@"+index.Digest.String())
	_, listed := s.served(":v1")
	assert.Equal(t, []digest.Digest{amd64.Digest, arm64.Digest}, listed)
	assert.Equal(t, index.Digest.String(), images[":v1"].SourceDigest)
}

func TestAnImmutableTagPassesOnlyWithEachOfOurPlatforms(t *testing.T) {
	for arm64Seed, want := range map[uint64]error{2: nil, 9: ErrTagTaken} {
		s := newSite(t)
		theirs := s.Upload(s.app+":v1", s.Index(s.image("arm64", arm64Seed), s.image("amd64", 1)))
		s.immutable.Store(true)
		s.Name(origin+":v1", s.Index(s.image("amd64", 1), s.image("arm64", 2)))
		images, err := s.push()
		require.ErrorIs(t, err, want)
		assert.Equal(t, want == nil, images[":v1"].Unchanged)
		s.requireServes(":v1", theirs)
	}
}

func TestAnArtifactDoesNotReplaceAnImage(t *testing.T) {
	s := newSite(t)
	image := s.Upload(s.app+":v1", s.image("amd64", 1))
	s.Name(origin+":v1", s.Chart("app", "1.0.0"))
	other := s.Name(origin+":v2", s.Chart("app", "2.0.0"))
	_, err := s.push()
	require.ErrorIs(t, err, ErrTagTaken)
	s.requireServes(":v1", image)
	s.requireServes(":v2", other)
}

func TestNoSignatureOfTheSiteIsLost(t *testing.T) {
	// Every key signs the same payload, and cosign puts the signature into an annotation.
	signedBy := func(s *site, keys string) ocispec.Descriptor {
		manifest := ocispec.Manifest{Config: s.Blob(ocispec.MediaTypeImageConfig, []byte("{}"))}
		for key := range strings.FieldsSeq(keys) {
			layer := s.Blob("application/vnd.dev.cosign.simplesigning.v1+json", []byte("payload"))
			layer.Annotations = map[string]string{"dev.cosignproject.cosign/signature": key}
			manifest.Layers = append(manifest.Layers, layer)
		}
		return s.Manifest(manifest)
	}
	tag := ":sha256-" + digest.FromString("image").Encoded() + ".sig"
	for _, test := range []struct {
		theirs, ours, after string
		err                 error
	}{
		{"vendor", "vendor auditor", "vendor auditor", nil},
		{"vendor site", "vendor", "vendor site", nil},
		{"site", "vendor", "site", ErrTagTaken},
	} {
		s := newSite(t)
		s.Upload(s.app+tag, signedBy(s, test.theirs))
		s.Name(origin+tag, signedBy(s, test.ours))
		_, err := s.push()
		assert.ErrorIs(t, err, test.err, test.theirs)
		s.requireServes(tag, signedBy(s, test.after))
	}
}
