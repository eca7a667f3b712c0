// Package imageplan describes the work for one image. The planner produces it and the loader
// carries it out.
package imageplan

import (
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Step is the work for one image name.
type Step struct {
	Image api.Image
	State api.ImageState
	// Existing is the manifest of a complete copy on the node. If it is set, only names are written.
	Existing *ocispec.Descriptor
	// Layers lists the blob to use for each layer, which is the node's own if it has one.
	Layers []ocispec.Descriptor
	// Original reports that the image is to be stored as its archive holds it.
	Original     bool
	BytesToFetch int64
}

// Manifest returns the repo's manifest that lists exactly the step's layers. There is none
// when the step mixes the repo's layers with the node's own.
func (s Step) Manifest() (ocispec.Descriptor, bool) {
	switch {
	case HasOriginalLayers(s.Image, s.Layers):
		return s.Image.OriginalManifest, true
	case slices.EqualFunc(s.Layers, s.Image.Layers, func(d ocispec.Descriptor, l api.Layer) bool { return d.Digest == l.Blob.Digest }):
		return s.Image.Manifest, true
	}
	return ocispec.Descriptor{}, false
}

// HasOriginalLayers reports whether layers are the image's as its archive holds them.
func HasOriginalLayers(image api.Image, layers []ocispec.Descriptor) bool {
	return slices.EqualFunc(layers, image.Layers, func(d ocispec.Descriptor, l api.Layer) bool { return d.Digest == l.Original.Digest })
}
