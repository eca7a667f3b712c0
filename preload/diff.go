package preload

import (
	"io/fs"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// ImageSet is the images of one release or list file. A list file gives only Label and Names.
type ImageSet struct {
	// Label is the version, or the name of the list file.
	Label string
	// Names holds normalised image names, in any order.
	Names []string
	// Components holds the values of the release file.
	Components map[string]string
	// Images is the catalog of the release's archives.
	Images []api.Image
	// Earlier tells the releases apart, in the set for api.AllPrevious.
	Earlier []api.ReleaseImages
}

// ReleaseImageSet describes a release without its catalog. It fails as CurrentImages does.
func ReleaseImageSet(release api.Release) (ImageSet, error) {
	names, err := CurrentImages(release)
	return ImageSet{Label: release.Version(), Names: names, Components: release.Release}, err
}

// PreviousImageSet returns the images of an earlier version that a release lists. For
// api.AllPrevious it returns those of every older one. iso holds the release's files.
func PreviousImageSet(release api.Release, from string, iso fs.FS) (ImageSet, error) {
	if _, err := CurrentImages(release); err != nil {
		return ImageSet{}, err
	}
	previous := ImageSet{Label: from}
	versions := []string{from}
	if from == api.AllPrevious {
		versions = slices.DeleteFunc(slices.Clone(release.UpgradeFrom), func(v string) bool { return isNewer(v, release.Version()) })
	}
	for _, version := range versions {
		names, err := metadata.ReadListedVersion(iso, version)
		if err != nil {
			return ImageSet{}, err
		}
		previous.Names = append(previous.Names, names...)
		if from == api.AllPrevious {
			previous.Earlier = append(previous.Earlier, api.ReleaseImages{Version: version, Images: names, Digest: namesDigest(names)})
		}
	}
	return previous, nil
}

// Diff compares two releases.
func Diff(from, to ImageSet) api.Diff {
	diff := api.Diff{From: from.Label, To: to.Label, Components: diffComponents(from.Components, to.Components)}
	diff.Kept, diff.Removed = set.Partition(from.Names, set.Of(to.Names).Has)
	_, diff.Added = set.Partition(to.Names, set.Of(from.Names).Has)
	diff.Retained, diff.Cleanup = set.Partition(diff.Removed, Retained)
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
	for _, key := range set.SortedUnique(slices.AppendSeq(slices.Collect(maps.Keys(from)), maps.Keys(to))) {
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
