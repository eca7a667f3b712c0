package upgradepath

import (
	"fmt"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// addBytes gives an available hop the sizes that are known.
func addBytes(hop *api.Hop, releases shelf) {
	for _, archive := range releases.find(hop.To).Info.Archives {
		hop.ArchiveBytes += archive.Size
	}
	from, err := nodeImages(releases, hop.From)
	if err != nil {
		hop.BytesUnknown = err.Error()
		return
	}
	to, err := nodeImages(releases, hop.To)
	if err != nil {
		hop.BytesUnknown = err.Error()
		return
	}
	if hop.Layers = preload.Diff(from, to).Bytes; hop.Layers == nil {
		hop.BytesUnknown = "one of the two releases has no images for nodes"
	}
}

// nodeImages returns the images, with their layers, that a node on a version holds.
func nodeImages(releases shelf, version string) (preload.ImageSet, error) {
	r := releases.find(version)
	switch {
	case r == nil || r.fault() != nil:
		return preload.ImageSet{}, fmt.Errorf("there is no usable ISO of %s to compare with", version)
	case r.NotIndexed != nil:
		return preload.ImageSet{}, fmt.Errorf("%s was not indexed: %w", version, r.NotIndexed)
	case r.Catalog != nil:
		if wanted, err := preload.WantedImages(r.Info, *r.Catalog); err == nil && wanted.Err() == nil {
			return preload.ImageSet{Images: wanted.Images}, nil
		}
	}
	return preload.ImageSet{}, fmt.Errorf("%s is not indexed yet", version)
}
