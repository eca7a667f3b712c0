// Package preload works out what a node lacks for a release and what it can drop afterwards.
// Everything here is a pure function of the release's documents and an Inventory of the
// node; package node carries the results out on containerd.
package preload

import (
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Side is one side of a Diff. A bare image list has only Label and Names.
type Side struct {
	// Label is the version, or the name of the list file.
	Label string
	// Names holds normalised image names, in any order.
	Names []string
	// Components holds the values of the release file.
	Components map[string]string
	// Images is the catalog of the side's archives.
	Images []api.Image
}

// ReleaseSide describes a release without its catalog. It fails as CurrentImages does.
func ReleaseSide(release api.Release) (Side, error) {
	names, err := CurrentImages(release)
	return Side{Label: release.Version(), Names: names, Components: release.Release}, err
}

// Diff compares two releases.
func Diff(from, to Side) api.Diff {
	diff := api.Diff{From: from.Label, To: to.Label, Components: diffComponents(from.Components, to.Components)}
	diff.Kept, diff.Removed = partition(from.Names, setOf(to.Names).has)
	_, diff.Added = partition(to.Names, setOf(from.Names).has)
	diff.Retained, diff.Cleanup = partition(diff.Removed, Retained)
	diff.Retagged = retags(diff.Removed, diff.Added)
	if len(from.Images) > 0 && len(to.Images) > 0 {
		diff.Bytes = diffBytes(layersByDiffID(from.Images), layersByDiffID(to.Images))
	}
	return diff
}

func diffComponents(from, to map[string]string) []api.ComponentChange {
	changes := []api.ComponentChange{}
	if len(from) == 0 || len(to) == 0 {
		return changes
	}
	for _, key := range sortedUnique(slices.AppendSeq(slices.Collect(maps.Keys(from)), maps.Keys(to))) {
		changes = append(changes, api.ComponentChange{Name: key, From: from[key], To: to[key]})
	}
	return changes
}

func retags(removed, added []string) []api.Retag {
	lost, gained := tagsByRepository(removed), tagsByRepository(added)
	pairs := []api.Retag{}
	for _, repository := range slices.Sorted(maps.Keys(lost)) {
		if len(gained[repository]) > 0 {
			pairs = append(pairs, api.Retag{Repository: repository, From: lost[repository], To: gained[repository]})
		}
	}
	return pairs
}

func tagsByRepository(names []string) map[string][]string {
	tags := map[string][]string{}
	for _, name := range names {
		repository, tag := metadata.SplitName(name)
		tags[repository] = append(tags[repository], tag)
	}
	return tags
}

func layersByDiffID(images []api.Image) map[digest.Digest]api.Layer {
	layers := map[digest.Digest]api.Layer{}
	for _, image := range images {
		for _, layer := range image.Layers {
			layers[layer.DiffID] = layer
		}
	}
	return layers
}

func diffBytes(from, to map[digest.Digest]api.Layer) *api.DiffBytes {
	var sums api.DiffBytes
	for diffID, layer := range to {
		if _, shared := from[diffID]; shared {
			sums.Shared += layer.Blob.Size
		} else {
			sums.Added += layer.Blob.Size
			sums.AddedUnpacked += layer.UnpackedSize
		}
	}
	for diffID, layer := range from {
		if _, shared := to[diffID]; !shared {
			sums.Removed += layer.Blob.Size
		}
	}
	return &sums
}
