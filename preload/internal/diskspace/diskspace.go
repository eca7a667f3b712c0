// Package diskspace decides whether a preload fits on a node's disk.
package diskspace

import (
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Judge fills in Needed, PercentAfter, Fits and ToFree from the other fields.
// A disk that was not measured does not count as fitting.
func Judge(disk api.Disk) api.Disk {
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

// LikelyToRun picks the images that share a repository with one of the names in use on a node.
// The upgrade replaces those containers, so these images will be unpacked and need room.
func LikelyToRun(images []api.Image, namesInUse []string) []api.Image {
	running := map[string]bool{}
	for _, name := range namesInUse {
		repository, _ := metadata.SplitName(name)
		running[repository] = true
	}
	var likely []api.Image
	for _, image := range images {
		if repository, _ := metadata.SplitName(image.Name); running[repository] {
			likely = append(likely, image)
		}
	}
	return likely
}
