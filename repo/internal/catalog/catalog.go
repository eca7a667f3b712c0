// Package catalog finds the images in an archive written by `docker save`, crane, skopeo
// or ctr, and works out every blob and manifest that a registry needs to serve them.
package catalog

import (
	"context"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

// Catalog is what one archive holds. It is stored in the cache as JSON.
type Catalog struct {
	// Images holds each image that is whole, by its full name.
	Images map[string]api.Image `json:"images"`
	// Faults says, for each other name in the archive, what is wrong.
	Faults map[string]string       `json:"faults,omitempty"`
	Blobs  map[digest.Digest]Entry `json:"blobs"`
	// Unnamed holds the IDs of the images without a name. It is nil only in a stored catalog
	// whose builder did not look for them.
	Unnamed []digest.Digest `json:"unnamed"`
}

// Entry says how to produce one blob: from its spans, or by decoding another blob.
type Entry struct {
	splice.Blob
	DecodedFrom digest.Digest `json:"decodedFrom,omitempty"`
	// MediaType is set for manifests and indexes only.
	MediaType string `json:"mediaType,omitempty"`
}

// Cache stores the bytes that cannot be served out of the archive, and reads them back.
type Cache interface {
	splice.Cache
	io.ReaderAt
}

// Build reads the archive once. Where it holds an image for several platforms, the one
// for architecture is taken.
func Build(ctx context.Context, archive io.Reader, cache Cache, architecture string) (Catalog, error) {
	contents, err := readContents(ctx, archive, cache)
	if err != nil {
		return Catalog{}, err
	}
	saved, err := contents.savedImages(architecture)
	if err != nil {
		return Catalog{}, err
	}
	catalog := Catalog{Images: map[string]api.Image{}, Faults: map[string]string{}, Blobs: map[digest.Digest]Entry{}}
	catalog.Unnamed = contents.unnamed(saved, architecture)
	for _, image := range saved {
		if image.fault == nil {
			image.fault = contents.describe(&image)
		}
		if image.fault != nil {
			catalog.Faults[image.name] = image.fault.Error()
		} else if err := catalog.publish(image, cache); err != nil {
			return Catalog{}, err
		}
	}
	return catalog, nil
}
