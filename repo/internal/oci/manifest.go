// Package oci reads the manifests of whatever a registry can hold, and knows the conventions by
// which layouts name them and signatures are attached to them.
package oci

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	// MaxDocumentSize bounds a manifest, an index and a config. Real ones are a few KiB.
	MaxDocumentSize = 8 << 20
	// MaxIndexDepth bounds how deep indexes may be nested.
	MaxIndexDepth = 4
)

// Manifest is a manifest or an index, in OCI's format or in Docker's.
type Manifest struct {
	MediaType    string               `json:"mediaType"`
	ArtifactType string               `json:"artifactType"`
	Config       ocispec.Descriptor   `json:"config"`
	Layers       []ocispec.Descriptor `json:"layers"`
	Manifests    []ocispec.Descriptor `json:"manifests"`
	Subject      *ocispec.Descriptor  `json:"subject"`
	Annotations  map[string]string    `json:"annotations"`
}

// ParseManifest also checks every digest in the document, so that each is safe in a path or a URL.
func ParseManifest(text []byte) (manifest Manifest, err error) {
	if err := json.Unmarshal(text, &manifest); err != nil {
		return manifest, err
	}
	if manifest.Config.Digest == "" && manifest.Manifests == nil && !types.MediaType(manifest.MediaType).IsIndex() {
		return manifest, errors.New("it is neither a manifest with a config nor an index")
	}
	for _, part := range slices.Concat(manifest.Blobs(), manifest.Manifests) {
		if err := part.Digest.Validate(); err != nil {
			return manifest, err
		}
		if part.Size < 0 {
			return manifest, errors.New("it states a negative size")
		}
	}
	return manifest, nil
}

// IsIndex reports whether the document lists manifests and not blobs.
func (m Manifest) IsIndex() bool { return m.Config.Digest == "" }

// Type returns the media type, which older documents leave out.
func (m Manifest) Type() string {
	if m.IsIndex() {
		return cmp.Or(m.MediaType, ocispec.MediaTypeImageIndex)
	}
	return cmp.Or(m.MediaType, ocispec.MediaTypeImageManifest)
}

// Blobs returns the config and the layers that a registry holds. That leaves out foreign layers,
// which clients fetch from the URLs in the manifest.
func (m Manifest) Blobs() []ocispec.Descriptor {
	if m.IsIndex() {
		return nil
	}
	return slices.DeleteFunc(slices.Concat([]ocispec.Descriptor{m.Config}, m.Layers), func(blob ocispec.Descriptor) bool {
		return len(blob.URLs) > 0 && !types.MediaType(blob.MediaType).IsDistributable()
	})
}

// IsImage reports whether the document describes a root file system. Signatures and attestations
// borrow an image's config type, so the layers decide too.
func (m Manifest) IsImage() bool {
	isLayer := func(layer ocispec.Descriptor) bool {
		return layer.MediaType == "" || strings.Contains(layer.MediaType, ".image.layer.") || strings.Contains(layer.MediaType, ".image.rootfs.")
	}
	// Some old Docker versions called the config application/octet-stream.
	configTypes := []string{ocispec.MediaTypeImageConfig, string(types.DockerConfigJSON), "application/octet-stream", ""}
	return !m.IsIndex() && slices.Contains(configTypes, m.Config.MediaType) &&
		!slices.ContainsFunc(m.Layers, func(layer ocispec.Descriptor) bool { return !isLayer(layer) })
}

// Kind is the artifact type that the referrers API states for the document.
func (m Manifest) Kind() string { return cmp.Or(m.ArtifactType, m.Config.MediaType) }

// IsAttestation reports whether an entry of an index is one of BuildKit's attestations.
func IsAttestation(entry ocispec.Descriptor) bool {
	return entry.Platform != nil && entry.Platform.OS == "unknown"
}
