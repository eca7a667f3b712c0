package preload

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// DefaultThreshold is the kubelet's default imageGCHighThresholdPercent.
const DefaultThreshold = 85

// UnpackBytes is the size of the snapshots that the images need and the node lacks.
func UnpackBytes(images []api.Image, inv Inventory) int64 {
	var size int64
	counted := set.Set[digest.Digest]{}
	for _, image := range images {
		diffIDs := make([]digest.Digest, len(image.Layers))
		for i, layer := range image.Layers {
			diffIDs[i] = layer.DiffID
		}
		// Equal layers share a snapshot only if all the layers below them are equal too.
		for i, chainID := range identity.ChainIDs(diffIDs) {
			if !inv.Unpacked[chainID] && counted.Add(chainID) {
				size += image.Layers[i].UnpackedSize
			}
		}
	}
	return size
}

// NoRoomError reports a preload that would take a disk past its threshold.
type NoRoomError struct{ Disk api.Disk }

func (e *NoRoomError) Error() string {
	d := e.Disk
	size := func(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
	return fmt.Sprintf("not enough room: %s more (images %s, staged archives %s, unpacking %s, reserve %s) "+
		"would fill the disk to %.1f%%, past the threshold of %d%%; free %s on the file system of %s",
		size(d.Needed), size(d.Content), size(d.Staged), size(d.Unpack), size(d.Extra),
		d.PercentAfter, d.ThresholdPercent, size(d.ToFree), d.Path)
}
