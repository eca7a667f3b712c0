package preload_test

import (
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
)

func TestPulledImageRunsWithoutTheLayersThatWereUnpackedAlready(t *testing.T) {
	base, top := digest.FromString("base"), digest.FromString("top")
	image := preload.NodeImage{
		ID: digest.FromString("config"), DiffIDs: []digest.Digest{base, top},
		Layers: []ocispec.Descriptor{{Digest: base}, {Digest: top}},
	}
	node := preload.Inventory{Blobs: map[digest.Digest]int64{image.ID: 1, top: 1}, Unpacked: map[digest.Digest]bool{base: true}}
	assert.False(t, node.CanRun(image), "neither whole nor unpacked")

	node.Unpacked[identity.ChainID(image.DiffIDs)] = true
	assert.True(t, node.CanRun(image))
	assert.NotEmpty(t, node.Flaw(image))
}
