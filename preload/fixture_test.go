package preload_test

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	plainSize    = 3000
	zstdSize     = 1000
	documentSize = 10
)

func blob(mediaType, content string, size int64) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromString(content), Size: size}
}

// image makes a catalog entry. Equal layers give an equal ID.
func image(name string, layers ...string) api.Image {
	all := strings.Join(layers, "+")
	made := api.Image{
		Name: name, ID: digest.FromString("config " + all), Group: "common", Archive: "common.tar.zst",
		Config:           blob(ocispec.MediaTypeImageConfig, "config "+all, documentSize),
		Manifest:         blob(ocispec.MediaTypeImageManifest, "zstd manifest "+all, documentSize),
		OriginalManifest: blob(ocispec.MediaTypeImageManifest, "manifest "+all, documentSize),
	}
	for _, layer := range layers {
		made.Layers = append(made.Layers, api.Layer{
			DiffID: digest.FromString(layer), UnpackedSize: plainSize,
			Blob:     blob(ocispec.MediaTypeImageLayerZstd, "zstd "+layer, zstdSize),
			Original: blob(ocispec.MediaTypeImageLayer, layer, plainSize),
		})
	}
	return made
}

func release(version string, names ...string) api.Release {
	return api.Release{
		Release: map[string]string{"harvester": version}, Kind: api.KindFull, Architecture: "amd64",
		Archives: []api.Archive{{Group: "common", Path: "common.tar.zst", Images: names}},
	}
}

func cleanupList(t *testing.T, old []string, current ...string) api.Cleanup {
	t.Helper()
	list, err := preload.CleanupList(preload.ImageSet{Label: "v1.7.1", Names: old}, release("v1.8.0", current...))
	require.NoError(t, err)
	return list
}

// nodeWith holds the images as Harvester loads them: plain layers, and a name by ID.
func nodeWith(images ...api.Image) preload.Inventory {
	inv := preload.Inventory{Images: map[string]preload.NodeImage{}, Blobs: map[digest.Digest]int64{}}
	for _, image := range images {
		onNode := preload.NodeImage{ID: image.ID, Target: image.OriginalManifest}
		inv.Blobs[image.ID], inv.Blobs[onNode.Target.Digest] = documentSize, documentSize
		for _, layer := range image.Layers {
			onNode.Layers, onNode.DiffIDs = append(onNode.Layers, layer.Original), append(onNode.DiffIDs, layer.DiffID)
			inv.Blobs[layer.DiffID] = plainSize
		}
		for _, onNode.Name = range []string{image.Name, image.ID.String()} {
			inv.Images[onNode.Name] = onNode
		}
	}
	return inv
}
