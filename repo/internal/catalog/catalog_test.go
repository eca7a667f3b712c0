package catalog

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

type memoryCache []byte

func (c *memoryCache) Append(data []byte) (int64, error) {
	*c = append(*c, data...)
	return int64(len(*c) - len(data)), nil
}

func (c *memoryCache) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(*c).ReadAt(p, offset)
}

var (
	base   = repotest.NewLayer(0, 500)
	first  = repotest.Image{Name: "docker.io/library/first:1", Layers: []repotest.Layer{base, repotest.NewLayer(1, 500)}}
	second = repotest.Image{Name: "example.com:5000/team/second:2", Layers: []repotest.Layer{base, repotest.NewLayer(2, 500)}}
	forms  = []repotest.Form{repotest.FormOCI, repotest.FormLegacy, repotest.FormContainerd, repotest.FormCrane}
)

func membersOf(form repotest.Form) []repotest.File {
	return repotest.Archive{Form: form, Images: []repotest.Image{first, second}}.Members()
}

func build(t *testing.T, members []repotest.File) (Catalog, error) {
	return Build(t.Context(), bytes.NewReader(repotest.Tar(members...)), &memoryCache{}, "amd64")
}

func TestTheOrderOfMembersDoesNotMatter(t *testing.T) {
	for _, form := range forms {
		members := membersOf(form)
		forward, err := build(t, members)
		require.NoError(t, err)
		slices.Reverse(members)
		backward, err := build(t, members)
		require.NoError(t, err)
		assert.Len(t, forward.Images, 2)
		assert.Equal(t, forward.Images, backward.Images)
	}
}

func TestAFlippedByteCostsOnlyTheImagesThatItHits(t *testing.T) {
	for _, form := range forms {
		whole, err := build(t, membersOf(form))
		require.NoError(t, err)
		image := whole.Images[first.Name]
		for _, hit := range []digest.Digest{image.ID, image.Layers[1].Original.Digest} {
			members := membersOf(form)
			at := slices.IndexFunc(members, func(file repotest.File) bool { return digest.FromBytes(file.Data) == hit })
			members[at].Data = slices.Clone(members[at].Data)
			members[at].Data[len(members[at].Data)/2] ^= 1
			damaged, err := build(t, members)
			require.NoError(t, err)
			assert.Contains(t, damaged.Faults[first.Name], "damaged")
			assert.NotContains(t, damaged.Images, first.Name)
			assert.Equal(t, whole.Images[second.Name], damaged.Images[second.Name])
		}
	}
}

func TestAnAbsentLayerIsNamed(t *testing.T) {
	absent := second.Layers[1].DiffID().Encoded()
	built, err := build(t, slices.DeleteFunc(membersOf(repotest.FormOCI), func(file repotest.File) bool { return strings.HasSuffix(file.Path, absent) }))
	require.NoError(t, err)
	assert.Equal(t, map[string]string{second.Name: "the archive lacks blobs/sha256/" + absent}, built.Faults)
}

func TestArchivesThatAreRefused(t *testing.T) {
	for message, members := range map[string][]repotest.File{
		"not an image archive":          {{Path: "notes.txt", Data: []byte("hello")}},
		"manifest.json: invalid":        {{Path: "manifest.json", Data: []byte("<html>")}},
		"the limit is":                  {{Path: "manifest.json", Data: bytes.Repeat([]byte(" "), oci.MaxDocumentSize+1)}},
		"lacks manifest.json":           {{Path: "manifest.json", Link: "loop"}, {Path: "loop", Link: "manifest.json"}},
		"none of its images has a name": {{Path: "manifest.json", Data: []byte(`[{"Config":"c"}]`)}},
	} {
		_, err := build(t, members)
		assert.ErrorContains(t, err, message)
	}
}

func TestTheUnpackedSizeOfAGzipLayer(t *testing.T) {
	assert.EqualValues(t, 16<<20, (&gzipTrailer{0, 0, 0, 1}).unpackedSize(5<<20))
	assert.EqualValues(t, int64(4<<30+16<<20), (&gzipTrailer{0, 0, 0, 1}).unpackedSize(1<<30), "the length wraps")
	assert.EqualValues(t, assumedRatio*5<<20, (&gzipTrailer{}).unpackedSize(5<<20), "the last member is empty")
}

// FuzzBuild changes what leads to the blobs, since a changed blob only fails its digest.
func FuzzBuild(f *testing.F) {
	isEntryPoint := func(file repotest.File) bool { return file.Path == "manifest.json" || file.Path == "index.json" }
	var blobs []repotest.File
	for _, form := range forms {
		for _, file := range membersOf(form) {
			if isEntryPoint(file) {
				f.Add(file.Path, file.Data)
			} else if form == repotest.FormContainerd || file.Link != "" || strings.HasSuffix(file.Path, ".json") {
				blobs = append(blobs, file)
			}
		}
	}
	f.Fuzz(func(t *testing.T, path string, data []byte) {
		file := repotest.File{Path: path, Data: data}
		if !isEntryPoint(file) {
			return
		}
		built, _ := build(t, append(slices.Clone(blobs), file))
		for _, image := range built.Images {
			needed := []digest.Digest{image.ID, image.Manifest.Digest, image.OriginalManifest.Digest}
			for _, layer := range image.Layers {
				needed = append(needed, layer.Blob.Digest, layer.Original.Digest)
			}
			for _, blob := range needed {
				require.Contains(t, built.Blobs, blob)
			}
		}
	})
}
