package api

import (
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Images is the answer of /api/v1/images. It comes at once, with the archives indexed so far.
type Images struct {
	// Complete reports that no archive is still to be indexed.
	Complete bool `json:"complete"`
	// Images is sorted by name and holds each name once.
	Images []Image `json:"images"`
	// Unavailable lists the release's images that are not in Images, and why.
	Unavailable []UnavailableImage `json:"unavailable"`
	// Artifacts is what the extras hold besides images, sorted by name.
	Artifacts []Artifact `json:"artifacts,omitempty"`
}

// Artifact is a Helm chart, a signature or anything else in a registry that is not an image.
type Artifact struct {
	// Name is the full name. A referrer without a tag is named by its digest.
	Name     string             `json:"name"`
	Archive  string             `json:"archive"`
	Manifest ocispec.Descriptor `json:"manifest"`
}

// Image is one tagged image.
type Image struct {
	// Name is the full name, such as "docker.io/rancher/shell:v0.5.0".
	Name string `json:"name"`
	// ID is the digest of the image's config.
	ID digest.Digest `json:"id"`
	// Platform is "os/architecture", from the config.
	Platform string `json:"platform"`
	// Group is that of the archive the image is served from, or "extra".
	Group   string `json:"group"`
	Archive string `json:"archive"`
	// Manifest lists the compressed layers.
	Manifest ocispec.Descriptor `json:"manifest"`
	// OriginalManifest lists the layers as the archive holds them.
	OriginalManifest ocispec.Descriptor `json:"originalManifest"`
	Config           ocispec.Descriptor `json:"config"`
	Layers           []Layer            `json:"layers"`
}

// Layer is one layer of an image, in both forms that the registry serves.
type Layer struct {
	DiffID digest.Digest `json:"diffID"`
	// UnpackedSize is the length of the layer's tar. It is an estimate where the archive
	// holds the layer already compressed.
	UnpackedSize int64 `json:"unpackedSize"`
	// Blob is the form that Image.Manifest names.
	Blob ocispec.Descriptor `json:"blob"`
	// Original is the form that Image.OriginalManifest names. It equals Blob where the
	// archive holds the layer already compressed; otherwise it is Blob, decoded.
	Original ocispec.Descriptor `json:"original"`
}

// UnavailableImage is a listed image that cannot be served now.
type UnavailableImage struct {
	Name    string `json:"name"`
	Group   string `json:"group"`
	Archive string `json:"archive"`
	// Pending is true while the archive is still to be indexed, and false for a lasting fault.
	Pending bool   `json:"pending"`
	Reason  string `json:"reason"`
}

// Size is the number of bytes that a pull of the image moves.
func (i Image) Size() int64 {
	size := i.Manifest.Size + i.Config.Size
	for _, layer := range i.Layers {
		size += layer.Blob.Size
	}
	return size
}
