package repo_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

var (
	sharedLayer = repotest.NewLayer(0, 300<<10)
	noisyLayer  = repotest.Layer(repotest.Tar(repotest.File{Path: "noise", Data: repotest.Noise(1, 600<<10)}))
	appImage    = repotest.Image{Name: "docker.io/rancher/app:v1", Layers: []repotest.Layer{sharedLayer, noisyLayer, repotest.Tar()}}
	toolImage   = repotest.Image{Name: "ghcr.io/team/tool:v2", Layers: []repotest.Layer{sharedLayer, repotest.NewLayer(2, 100), sharedLayer}}
)

func releaseOf(archives ...repotest.Archive) repotest.Release {
	return repotest.Release{Version: "v1.8.0", Archives: archives}
}

func archiveOf(name string, images ...repotest.Image) repotest.Archive {
	return repotest.Archive{Name: name, Images: images}
}

func newCatalog(t *testing.T, location, cacheDir string) *repo.Catalog {
	t.Helper()
	release := readRelease(t, location)
	return newIndexer(t, cacheDir).Catalog(release)
}

func readRelease(t *testing.T, location string) *repo.Release {
	t.Helper()
	source, err := isotool.Open(t.Context(), location, isotool.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, source.Close()) })
	release, err := repo.ReadRelease(source)
	require.NoError(t, err)
	return release
}

func newIndexer(t *testing.T, cacheDir string) *repo.Indexer {
	indexer := repo.NewIndexer(cacheDir, nil)
	t.Cleanup(func() { assert.NoError(t, indexer.Close()) })
	return indexer
}

func openBlob(t *testing.T, catalog *repo.Catalog, image api.Image, descriptor ocispec.Descriptor) *repo.Blob {
	t.Helper()
	repository, _ := metadata.SplitName(image.Name)
	blob, err := catalog.OpenBlob(t.Context(), repository, descriptor.Digest)
	require.NoError(t, err)
	return blob
}

func readBlob(t *testing.T, catalog *repo.Catalog, image api.Image, descriptor ocispec.Descriptor) []byte {
	t.Helper()
	blob := openBlob(t, catalog, image, descriptor)
	defer blob.Close()
	data, err := io.ReadAll(blob)
	require.NoError(t, err)
	require.Equal(t, descriptor.Digest, digest.FromBytes(data))
	require.EqualValues(t, descriptor.Size, len(data))
	return data
}

func unpack(t *testing.T, mediaType string, data []byte) (plain []byte) {
	t.Helper()
	var err error
	switch mediaType {
	case ocispec.MediaTypeImageLayerZstd:
		plain, err = zstd.DecodeTo(nil, data)
	case ocispec.MediaTypeImageLayerGzip:
		var reader *gzip.Reader
		reader, err = gzip.NewReader(bytes.NewReader(data))
		require.NoError(t, err)
		plain, err = io.ReadAll(reader)
	default:
		plain = data
	}
	require.NoError(t, err)
	return plain
}

// requireServed reads all of an image, in both forms, and compares it with what was saved.
func requireServed(t *testing.T, catalog *repo.Catalog, saved repotest.Image) api.Image {
	t.Helper()
	image, err := catalog.Image(t.Context(), saved.Name)
	require.NoError(t, err)
	require.Equal(t, saved.ID(), image.ID)
	require.Len(t, image.Layers, len(saved.Layers))
	readBlob(t, catalog, image, image.Config)
	manifest, original := readBlob(t, catalog, image, image.Manifest), readBlob(t, catalog, image, image.OriginalManifest)
	for i, layer := range image.Layers {
		require.Contains(t, string(manifest), layer.Blob.Digest)
		require.Contains(t, string(original), layer.Original.Digest)
		require.Equal(t, saved.Layers[i].DiffID(), layer.DiffID)
		require.EqualValues(t, len(saved.Layers[i]), layer.UnpackedSize)
		for _, form := range []ocispec.Descriptor{layer.Blob, layer.Original} {
			require.Equal(t, layer.DiffID, digest.FromBytes(unpack(t, form.MediaType, readBlob(t, catalog, image, form))))
		}
	}
	return image
}

func TestEveryFormInEveryCompression(t *testing.T) {
	secondTag := appImage
	secondTag.Name = "docker.io/rancher/app:stable"
	for _, form := range []repotest.Form{repotest.FormOCI, repotest.FormLegacy, repotest.FormContainerd, repotest.FormCrane} {
		for _, compression := range []repotest.Compression{repotest.Zstd, repotest.Gzip, repotest.Plain} {
			t.Run(fmt.Sprint(form, compression), func(t *testing.T) {
				archive := archiveOf("images", appImage, toolImage, secondTag)
				archive.Form, archive.Compression = form, compression
				catalog := newCatalog(t, releaseOf(archive).Dir(t), t.TempDir())
				for _, saved := range archive.Images {
					requireServed(t, catalog, saved)
				}
				tags, err := catalog.Tags(t.Context(), "docker.io/rancher/app")
				require.NoError(t, err)
				assert.Equal(t, []string{"stable", "v1"}, tags)
			})
		}
	}
}

func TestCompressedLayersKeepTheirDigestsAndStayInTheArchive(t *testing.T) {
	archive := archiveOf("images", repotest.Image{Name: appImage.Name, Layers: []repotest.Layer{noisyLayer}})
	archive.Form = repotest.FormContainerd
	catalog := newCatalog(t, releaseOf(archive).Dir(t), t.TempDir())
	image := requireServed(t, catalog, archive.Images[0])
	assert.Equal(t, image.OriginalManifest, image.Manifest)
	assert.Contains(t, string(archive.Tar()), "blobs/sha256/"+image.Manifest.Digest.Encoded())
	assert.Less(t, catalog.Status()[0].CacheBytes, image.Layers[0].Blob.Size/4)
}

func TestAnyRangeEqualsThatSliceOfTheWhole(t *testing.T) {
	catalog := newCatalog(t, releaseOf(archiveOf("images", appImage)).Dir(t), t.TempDir())
	image, random := requireServed(t, catalog, appImage), rand.New(rand.NewPCG(1, 1))
	for _, layer := range image.Layers {
		for _, form := range []ocispec.Descriptor{layer.Blob, layer.Original} {
			whole, blob := readBlob(t, catalog, image, form), openBlob(t, catalog, image, form)
			for range 40 {
				offset := random.Int64N(form.Size + 1)
				length := random.Int64N(form.Size - offset + 1)
				var part bytes.Buffer
				_, err := blob.CopyRange(&part, offset, length)
				require.NoError(t, err)
				require.True(t, bytes.Equal(whole[offset:offset+length], part.Bytes()), "%d bytes at %d", length, offset)
			}
			_, err := blob.CopyRange(io.Discard, 1, form.Size)
			require.Error(t, err)
			require.NoError(t, blob.Close())
		}
	}
}

func TestOneDamagedArchiveLeavesTheOthersServed(t *testing.T) {
	lost := repotest.Image{Name: "docker.io/rancher/lost:v1", Layers: []repotest.Layer{sharedLayer}}
	cut, absent, whole := archiveOf("cut", lost, appImage), archiveOf("absent"), archiveOf("whole", appImage, toolImage)
	whole.Listed = []string{appImage.Name, "docker.io/rancher/only-listed:v1"}
	release := releaseOf(cut, absent, whole)
	release.Files = map[string][]byte{cut.Path(): cut.Bytes()[:50_000], absent.Path(): nil}
	catalog := newCatalog(t, release.Dir(t), t.TempDir())

	err := catalog.Wait(t.Context())
	require.ErrorContains(t, err, cut.Path()+" is damaged: it ends in the middle; get a new copy")
	require.ErrorContains(t, err, absent.Path()+" is missing")
	assert.Equal(t, whole.Path(), requireServed(t, catalog, appImage).Archive, "the second copy stands in")
	requireServed(t, catalog, toolImage) // not listed, but there

	images := catalog.Images()
	assert.True(t, images.Complete)
	require.Len(t, images.Unavailable, 2)
	assert.Equal(t, lost.Name, images.Unavailable[0].Name)
	assert.Contains(t, images.Unavailable[1].Reason, "lacks docker.io/rancher/only-listed:v1, which its list names")
}

func TestResolve(t *testing.T) {
	archive := archiveOf("images")
	archive.Listed = []string{"alpine:3", "rancher/shell:v1", "ghcr.io/rancher/shell:v1", "ghcr.io/team/tool:v1", "quay.io/team/tool:v1", "host:5000/only/here:v1"}
	catalog := newCatalog(t, releaseOf(archive).Dir(t), t.TempDir())
	for asked, want := range map[[2]string]string{
		{"docker.io/rancher/shell", ""}:           "docker.io/rancher/shell",
		{"rancher/shell", ""}:                     "docker.io/rancher/shell",
		{"rancher/shell", "ghcr.io"}:              "ghcr.io/rancher/shell",
		{"rancher/shell", "registry-1.docker.io"}: "docker.io/rancher/shell",
		{"library/alpine", "docker.io"}:           "docker.io/library/alpine",
		{"alpine", ""}:                            "docker.io/library/alpine",
		{"only/here", ""}:                         "host:5000/only/here",
		{"rancher/shell", "quay.io"}:              "repository quay.io/rancher/shell: not in this repo",
		{"only/here", "docker.io"}:                "repository docker.io/only/here: not in this repo",
		{"team/tool", ""}:                         "team/tool could be ghcr.io/team/tool or quay.io/team/tool; ask for it by its full name",
	} {
		got, err := catalog.Resolve(t.Context(), asked[0], asked[1])
		if err != nil {
			got = err.Error()
		}
		assert.Equal(t, want, got, asked)
	}
}

func TestAnOCILayoutDirectoryAsAnExtra(t *testing.T) {
	archive, dir := archiveOf("layout", appImage), t.TempDir()
	archive.Form = repotest.FormContainerd
	for _, file := range archive.Members() {
		if path := filepath.Join(dir, file.Path); file.Path != "manifest.json" {
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			require.NoError(t, os.WriteFile(path, file.Data, 0o644))
		}
	}
	catalog, err := newIndexer(t, t.TempDir()).ExtraCatalog(dir, "")
	require.NoError(t, err)
	assert.Equal(t, repo.GroupExtra, requireServed(t, catalog, appImage).Group)
}

func extraOf(t *testing.T, indexer *repo.Indexer, archive []byte) *repo.Catalog {
	path := filepath.Join(t.TempDir(), "extra.tar")
	require.NoError(t, os.WriteFile(path, archive, 0o644))
	catalog, err := indexer.ExtraCatalog(path, "")
	require.NoError(t, err)
	return catalog
}

func TestADamagedArchiveKeepsItsNamesFromOtherContent(t *testing.T) {
	own, other := archiveOf("images", appImage), archiveOf("images", repotest.Image{Name: appImage.Name})
	damaged := releaseOf(own)
	damaged.Files = map[string][]byte{own.Path(): own.Bytes()[:50_000]}
	older := repotest.Release{Version: "v1.7.1", Archives: []repotest.Archive{other}}
	indexer := newIndexer(t, t.TempDir())
	for _, second := range []*repo.Catalog{extraOf(t, indexer, other.Bytes()), indexer.Catalog(readRelease(t, older.Dir(t)))} {
		_, err := indexer.Catalog(readRelease(t, damaged.Dir(t))).Join(second).Image(t.Context(), appImage.Name)
		assert.ErrorContains(t, err, "is damaged")
	}
}

func TestAnExtraOfTheWrongKindIsNotCalledDamaged(t *testing.T) {
	for advice, archive := range map[string][]byte{
		"or zstd file; give what":         []byte("\xfd7zXZ"),
		"not an image archive; give what": repotest.Tar(),
		"has a name; save them under":     repotest.Tar(repotest.File{Path: "manifest.json", Data: []byte(`[{"Config":"c"}]`)}),
	} {
		err := extraOf(t, newIndexer(t, t.TempDir()), archive).Wait(t.Context())
		require.ErrorContains(t, err, advice)
		assert.NotContains(t, err.Error(), "damaged")
	}
}

func TestTagsIncludeThoseOfAnExtraNotYetIndexed(t *testing.T) {
	release, indexer := readRelease(t, releaseOf(archiveOf("images", appImage)).Dir(t)), newIndexer(t, t.TempDir())
	extra := extraOf(t, indexer, archiveOf("extra", repotest.Image{Name: appImage.Name + "-fix"}).Bytes())
	tags, err := indexer.Catalog(release).Join(extra).Tags(t.Context(), "docker.io/rancher/app")
	require.NoError(t, err)
	assert.Equal(t, []string{"v1", "v1-fix"}, tags)
}
