package catalog

import (
	"cmp"

	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// RunsOn reports whether a Linux node of an architecture can use an image. An image that states
// no architecture, as one for an image volume may, fits every node, and an empty architecture
// accepts every image.
func RunsOn(image ocispec.Platform, architecture string) bool {
	if architecture == "" || image.Architecture == "" {
		return true
	}
	// Variants are not compared, because the node's processor is not known.
	node := platforms.Only(ocispec.Platform{OS: "linux", Architecture: architecture})
	return node.Match(ocispec.Platform{OS: cmp.Or(image.OS, "linux"), Architecture: image.Architecture})
}
