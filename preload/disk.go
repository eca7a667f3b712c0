package preload

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// DefaultThreshold is the kubelet's default imageGCHighThresholdPercent.
const DefaultThreshold = 85

// UnpackBytes is the size of the snapshots that the images need and the node lacks.
func UnpackBytes(images []api.Image, inv Inventory) int64 {
	var size int64
	counted := set[digest.Digest]{}
	for _, image := range images {
		diffIDs := make([]digest.Digest, len(image.Layers))
		for i, layer := range image.Layers {
			diffIDs[i] = layer.DiffID
		}
		// A snapshot is a layer on top of its parents, so equal layers share one only then.
		for i, chainID := range identity.ChainIDs(diffIDs) {
			if !inv.Unpacked[chainID] && counted.add(chainID) {
				size += image.Layers[i].UnpackedSize
			}
		}
	}
	return size
}

// LikelyToRun picks the images whose repositories have a container on the node now. The
// upgrade replaces those containers, and so unpacks those images.
func LikelyToRun(images []api.Image, inv Inventory) []api.Image {
	running := set[string]{}
	for _, container := range inv.Containers {
		running.add(repositoryOf(container.Image))
	}
	users := inv.users()
	for name, image := range inv.Images {
		if _, used := users[image.identity()]; used {
			running.add(repositoryOf(name))
		}
	}
	var likely []api.Image
	for _, image := range images {
		if running[repositoryOf(image.Name)] {
			likely = append(likely, image)
		}
	}
	return likely
}

func repositoryOf(name string) string {
	repository, _ := metadata.SplitName(name)
	return repository
}

// JudgeDisk fills in Needed, PercentAfter, Fits and ToFree from the other fields.
// A disk that was not measured does not count as fitting.
func JudgeDisk(disk api.Disk) api.Disk {
	disk.Needed = disk.Content + disk.Staged + disk.Unpack + disk.Extra
	if !disk.Measured || disk.Capacity <= 0 {
		return disk
	}
	after := disk.Used + disk.Needed
	disk.PercentAfter = float64(after) * 100 / float64(disk.Capacity)
	disk.ToFree = max(after-disk.Capacity*int64(disk.ThresholdPercent)/100, 0)
	disk.Fits = disk.ToFree == 0
	return disk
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
