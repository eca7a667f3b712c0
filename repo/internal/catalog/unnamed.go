package catalog

import (
	"slices"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/oci"
)

// unnamed returns the IDs of the images that the archive lists under no name, and that are not
// served by their digests either. The result is never nil.
func (c *contents) unnamed(named []savedImage, architecture string, served map[digest.Digest]Entry) []digest.Digest {
	ids := []digest.Digest{}
	add := func(id digest.Digest) {
		isNamed := slices.ContainsFunc(named, func(image savedImage) bool { return image.config != nil && image.config.digest == id })
		if !isNamed && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	// savedImages has already reported any fault in these two files.
	tops, _ := c.indexEntries()
	entries, _ := readFile[tarball.Manifest](c, dockerManifestFile)
	for _, top := range preferring(architecture, tops) {
		if oci.NameOf(top) != "" || served[top.Digest].MediaType != "" {
			continue
		}
		var image savedImage
		if _ = c.loadDescriptor(&image, top, architecture, 0); image.config != nil {
			add(image.config.digest)
		} else {
			add(top.Digest) // It is incomplete too, so its manifest has to identify it.
		}
	}
	for _, entry := range entries {
		if config, err := c.atPath(entry.Config); err == nil && len(entry.RepoTags) == 0 {
			add(config.digest)
		}
	}
	return ids
}
