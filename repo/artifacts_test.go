package repo_test

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/ocilayout"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const (
	site          = "site.example/team/app"
	haulSignature = "docker.io/team/solo:sha256-b7fe4fc2ef05348561461f59b51406f00b46e0d5c75136a2bf7089875e75b537.sig"
)

func indexedExtra(t *testing.T, path, cacheDir string) *repo.Catalog {
	t.Helper()
	catalog, err := newIndexer(t, cacheDir).ExtraCatalog(path, "amd64")
	require.NoError(t, err)
	require.NoError(t, catalog.Wait(t.Context()))
	return catalog
}

func digestOf(t *testing.T, catalog *repo.Catalog, name string) digest.Digest {
	t.Helper()
	repository, reference := metadata.SplitName(name)
	manifest, err := catalog.OpenManifest(t.Context(), repository, reference, false)
	require.NoError(t, err)
	defer manifest.Close()
	return manifest.Digest
}

func artifactNames(catalog *repo.Catalog) (names []string) {
	for _, artifact := range catalog.Images().Artifacts {
		names = append(names, artifact.Name)
	}
	return names
}

func referrerDigests(t *testing.T, catalog *repo.Catalog, subject ocispec.Descriptor) (digests []digest.Digest) {
	referrers, err := catalog.Referrers(t.Context(), site, subject.Digest)
	require.NoError(t, err)
	for _, referrer := range referrers {
		digests = append(digests, referrer.Digest)
	}
	return digests
}

func TestEveryBlobOfALayoutIsServedByteForByte(t *testing.T) {
	l := ocilayout.New(t)
	amd64, arm64 := l.Image("amd64", repotest.NewLayer(1, 900)), l.Image("arm64", repotest.NewLayer(2, 900))
	attestation := l.Artifact("application/vnd.in-toto+json", nil, []byte(`{"predicate":{}}`))
	attestation.Platform = &ocispec.Platform{OS: "unknown", Architecture: "unknown"}
	index := l.Index(arm64, amd64, attestation)
	sbom := l.Artifact("application/spdx+json", &arm64, []byte("{ }"))
	countersignature := l.Artifact("application/vnd.cncf.notary.signature", &sbom, []byte("signed"))
	// oras lists referrers and the children of an index without a name, in any order.
	for _, unnamed := range []ocispec.Descriptor{countersignature, sbom, arm64} {
		l.Name("", unnamed)
	}
	tag, signature := l.Signature(index)
	named := map[string]ocispec.Descriptor{
		":v1": index, ":" + tag: signature, ":chart": l.Chart("app", "1.0.0"),
		":tar":    l.Artifact("example/tar", nil, repotest.NewLayer(3, 200<<10)),
		":empty":  l.Artifact("example/empty", nil, nil),
		":large":  l.Artifact("example/model", nil, repotest.Noise(4, 9<<20)),
		":bundle": l.Index(l.Artifact("example/part", nil, []byte("one")), l.Artifact("example/part", nil, []byte("two"))),
	}
	for tag, manifest := range named {
		l.Name(site+tag, manifest)
	}
	packed := filepath.Join(t.TempDir(), "layout.tar.zst")
	require.NoError(t, os.WriteFile(packed, repotest.ZstdFrame(repotest.Tar(l.Files()...), repotest.DefaultWindow), 0o644))

	for _, path := range []string{l.Dir(), packed} {
		catalog := indexedExtra(t, path, t.TempDir())
		assert.Empty(t, catalog.Warnings())
		assert.Empty(t, catalog.Images().Unavailable)
		assert.Len(t, catalog.Images().Images, 1)
		for tag, manifest := range named {
			assert.Equal(t, manifest.Digest, digestOf(t, catalog, site+tag), tag)
		}
		for wanted := range l.Blobs {
			blob, err := catalog.OpenBlob(t.Context(), site, wanted)
			require.NoError(t, err)
			data, err := io.ReadAll(blob)
			require.NoError(t, err)
			require.NoError(t, blob.Close())
			assert.Equal(t, wanted, digest.FromBytes(data))
		}
		assert.Equal(t, []digest.Digest{sbom.Digest}, referrerDigests(t, catalog, arm64))
		assert.Equal(t, []digest.Digest{countersignature.Digest}, referrerDigests(t, catalog, sbom))
		assert.Empty(t, referrerDigests(t, catalog, amd64))

		_, chosen, err := catalog.Select("team/app:v1")
		require.NoError(t, err)
		assert.ElementsMatch(t, []string{site + ":v1", site + ":" + tag, site + "@" + sbom.Digest.String(), site + "@" + countersignature.Digest.String()}, chosen)

		assert.NoError(t, catalog.CheckPull(t.Context(), site+":v1", "arm64"))
		assert.ErrorContains(t, catalog.CheckPull(t.Context(), site+":v1", "s390x"), "not its image for linux/s390x")
		assert.ErrorContains(t, catalog.CheckPull(t.Context(), site+":chart", "amd64"), "an artifact (application/vnd.cncf.helm.config.v1+json) and not an image")
	}
}

func TestAHaulGivesItsAttachmentsTheNamesThatARegistryWould(t *testing.T) {
	for _, prefix := range []string{"dev.hauler/", "dev.cosignproject.cosign/"} {
		l := ocilayout.New(t)
		image := l.Image("amd64", repotest.NewLayer(1, 900))
		tag, signature := l.Signature(image)
		attestation, bundle := l.Artifact("example/att", nil, []byte("att")), l.Artifact("example/bundle", &image, []byte("bundle"))
		l.Name(site+":v1", signature, "kind", prefix+"sigs")
		l.Name(site+":v1", bundle, "kind", prefix+"referrers/"+bundle.Digest.Encoded())
		l.Name(site+":v1", image, "kind", prefix+"image")
		l.Name(site+":v1", attestation, "kind", prefix+"atts")

		catalog := indexedExtra(t, l.Dir(), t.TempDir())
		assert.Equal(t, image.Digest, digestOf(t, catalog, site+":v1"))
		assert.Equal(t, signature.Digest, digestOf(t, catalog, site+":"+tag))
		assert.Equal(t, attestation.Digest, digestOf(t, catalog, site+":sha256-"+image.Digest.Encoded()+".att"))
		assert.Equal(t, []digest.Digest{bundle.Digest}, referrerDigests(t, catalog, image))
	}
}

func TestADamagedArtifactOrPlatformCostsOnlyItself(t *testing.T) {
	l := ocilayout.New(t)
	amd64, arm64 := l.Image("amd64", repotest.NewLayer(1, 900)), l.Image("arm64")
	l.Name(site+":v1", l.Index(amd64, arm64))
	l.Name(site+":file", l.Artifact("example/file", nil, []byte("whole")))
	orphan := l.Name("", l.Artifact("example/sbom", &amd64, []byte("lost")))
	l.Blobs[digest.FromString("whole")] = []byte("rotten")
	l.Blobs[arm64.Digest] = []byte("{}")
	delete(l.Blobs, digest.FromString("lost"))

	catalog := indexedExtra(t, l.Dir(), t.TempDir())
	reasons := map[string]string{}
	for _, unavailable := range catalog.Images().Unavailable {
		reasons[unavailable.Name] = unavailable.Reason
	}
	assert.Len(t, reasons, 3)
	assert.Contains(t, reasons[site+":file"], "is damaged: its digest is")
	assert.Contains(t, reasons[site+"@"+arm64.Digest.String()], "is damaged: its digest is")
	assert.Contains(t, reasons[site+"@"+orphan.Digest.String()], "the archive lacks")
	assert.Empty(t, referrerDigests(t, catalog, amd64))
	assert.NoError(t, catalog.CheckPull(t.Context(), site+":v1", "amd64"))
}

func TestAnEmptyLayerIsAnEmptyZstdFrame(t *testing.T) {
	for name, layers := range map[string][]repotest.Layer{
		"between others": {repotest.NewLayer(1, 900), {}, repotest.NewLayer(2, 900)},
		"alone":          {{}},
		"repeated":       {{}, repotest.NewLayer(1, 900), {}},
	} {
		for _, form := range []repotest.Form{repotest.FormOCI, repotest.FormLegacy} {
			for _, compression := range []repotest.Compression{repotest.Plain, repotest.Gzip, repotest.Zstd} {
				saved := repotest.Image{Name: site + ":v1", Layers: layers}
				archive := repotest.Archive{Images: []repotest.Image{saved}, Form: form, Compression: compression}
				for _, layer := range requireServed(t, extraOf(t, newIndexer(t, t.TempDir()), archive.Bytes()), saved).Layers {
					assert.Equal(t, ocispec.MediaTypeImageLayerZstd, layer.Blob.MediaType, name)
					assert.Positive(t, layer.Blob.Size, name)
				}
			}
		}
	}
}

// The packs were written by the first release, which knew neither artifacts nor empty layers.
func TestAReleasedPackIsBuiltAgainOnlyIfItHidesSomething(t *testing.T) {
	open := func(t *testing.T, archive string) (catalog *repo.Catalog, builtAgain bool) {
		cacheDir, path := t.TempDir(), filepath.Join(t.TempDir(), filepath.Base(archive))
		require.NoError(t, os.CopyFS(filepath.Join(cacheDir, "v1"), os.DirFS("testdata/cache/extras")))
		data, err := os.ReadFile(testkit.Path(archive))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, data, 0o644))
		require.NoError(t, os.Chtimes(path, longAgo, longAgo))
		catalog = indexedExtra(t, path, cacheDir)
		files, err := os.ReadDir(filepath.Join(cacheDir, "v1"))
		require.NoError(t, err)
		require.LessOrEqual(t, len(files), 4, "the released pack was not found")
		return catalog, slices.ContainsFunc(files, func(file os.DirEntry) bool { return filepath.Ext(file.Name()) == ".lock" })
	}
	t.Run("images", func(t *testing.T) {
		catalog, builtAgain := open(t, "cmd/isotool/testdata/workloads/index-by-tag.tar")
		assert.False(t, builtAgain)
		assert.EqualValues(t, "sha256:b8207f3af44436a3c764d95a6849b718cd9a4ec91798a0ccc46e9590fe1ba6b6", digestOf(t, catalog, "quay.io/team/gate:v1"))
	})
	t.Run("a haul", func(t *testing.T) {
		catalog, builtAgain := open(t, "testdata/archives/haul.tar.zst")
		assert.True(t, builtAgain)
		assert.EqualValues(t, "sha256:b7fe4fc2ef05348561461f59b51406f00b46e0d5c75136a2bf7089875e75b537", digestOf(t, catalog, "docker.io/team/solo:v1"))
		assert.Equal(t, []string{"docker.io/hauler/mon:1.0.0", "docker.io/hauler/setup.sh:latest", haulSignature}, artifactNames(catalog))
		assert.Empty(t, catalog.Images().Unavailable)
	})
	t.Run("an empty layer", func(t *testing.T) {
		catalog, builtAgain := open(t, "testdata/archives/empty-layer.tar")
		assert.True(t, builtAgain)
		assert.Positive(t, catalog.Images().Images[0].Layers[1].Blob.Size)
	})
}
