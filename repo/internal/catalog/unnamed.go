package catalog

import (
	"slices"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// unnamed returns the IDs of the images that the archive lists under no name. The result is never nil.
func (c *contents) unnamed(named []savedImage, architecture string) []digest.Digest {
	ids := []digest.Digest{}
	add := func(id digest.Digest) {
		isNamed := slices.ContainsFunc(named, func(image savedImage) bool { return image.config != nil && image.config.digest == id })
		if !isNamed && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	// savedImages has already reported any fault in these two files.
	index, _ := readFile[ocispec.Index](c, ocispec.ImageIndexFile)
	entries, _ := readFile[tarball.Manifest](c, dockerManifestFile)
	for _, top := range preferring(architecture, index.Manifests) {
		if nameOf(top) != "" {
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
