// Package catalog finds the images and artifacts in an archive written by `docker save`, crane,
// skopeo, ctr, oras or Hauler, and works out every blob and manifest that a registry needs to serve them.
package catalog

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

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

	// Verbatim holds the manifest or index of each name that must keep its digest: every artifact,
	// and the images that are signed, have a whole index or several platforms, or came from pull.
	Verbatim map[string]ocispec.Descriptor `json:"verbatim,omitempty"`
	// Attached gives, for a name, the names of the signatures and other referrers of its manifests.
	Attached map[string][]string `json:"attached,omitempty"`
	// Referrers gives the manifests that have a digest as their subject.
	Referrers map[digest.Digest][]ocispec.Descriptor `json:"referrers,omitempty"`
	Revision  int                                    `json:"revision,omitempty"`
}

// Names returns every name in the archive, whole or not, in no order.
func (c Catalog) Names() []string {
	return slices.Concat(slices.Collect(maps.Keys(c.Images)), slices.Collect(maps.Keys(c.Verbatim)), slices.Collect(maps.Keys(c.Faults)))
}

// Serves reports whether a name is that of a whole image or artifact.
func (c Catalog) Serves(name string) bool {
	return c.Images[name].Name != "" || c.Verbatim[name].Digest != ""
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

// Build reads the archive once. Where it holds an image for several platforms, Images has the
// one for architecture.
func Build(ctx context.Context, archive io.Reader, cache Cache, architecture string) (Catalog, error) {
	contents, err := readContents(ctx, archive, cache)
	if err != nil {
		return Catalog{}, err
	}
	saved, err := contents.savedImages(architecture)
	if err != nil {
		return Catalog{}, err
	}
	catalog := Catalog{
		Images: map[string]api.Image{}, Faults: map[string]string{}, Blobs: map[digest.Digest]Entry{}, Revision: revision,
		Verbatim: map[string]ocispec.Descriptor{}, Attached: map[string][]string{}, Referrers: map[digest.Digest][]ocispec.Descriptor{},
	}
	for i := range saved {
		image := &saved[i]
		if image.fault == nil {
			image.fault = contents.describe(image)
		}
		if image.fault == nil {
			if err := catalog.publish(*image, cache); err != nil {
				return Catalog{}, err
			}
		} else if !errors.Is(image.fault, errNotImage) {
			catalog.Faults[image.name] = image.fault.Error()
		}
	}
	contents.carryAll(&catalog, saved)
	catalog.Unnamed = contents.unnamed(saved, architecture, catalog.Blobs)
	return catalog, nil
}
