package catalog

import (
	"encoding/json"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

// publish adds an image that is whole, with its blobs and both of its manifests.
func (c *Catalog) publish(saved savedImage, cache Cache) (err error) {
	image := api.Image{
		Name:     saved.name,
		ID:       saved.config.digest,
		Platform: saved.platform.OS + "/" + saved.platform.Architecture,
		Config:   c.addBlob(saved.config.blob, ocispec.MediaTypeImageConfig),
		Layers:   []api.Layer{},
	}
	served, original := []ocispec.Descriptor{}, []ocispec.Descriptor{}
	spliced := false
	for i, member := range saved.layers {
		layer := c.addLayer(member, saved.diffIDs[i])
		image.Layers = append(image.Layers, layer)
		served, original = append(served, layer.Blob), append(original, layer.Original)
		spliced = spliced || member.format == scan.Tar
	}

	for i, document := range saved.documents {
		if descriptor := c.addManifest(document.blob, document.mediaType); i == 0 {
			image.OriginalManifest = descriptor
		}
	}
	if len(saved.documents) == 0 {
		if image.OriginalManifest, err = c.makeManifest(cache, image.Config, original); err != nil {
			return err
		}
	}
	// If no layer was spliced, the archive's manifest is served, which keeps the origin registry's digest.
	image.Manifest = image.OriginalManifest
	if spliced {
		if image.Manifest, err = c.makeManifest(cache, image.Config, served); err != nil {
			return err
		}
	}
	c.Images[image.Name] = image
	return nil
}

func (m *member) compressed() bool { return m.format == scan.Gzip || m.format == scan.Zstd }

func (c *Catalog) addLayer(member *member, diffID digest.Digest) api.Layer {
	mediaType := ocispec.MediaTypeImageLayerZstd
	switch member.format {
	case scan.Gzip:
		mediaType = ocispec.MediaTypeImageLayerGzip
	case scan.Other:
		mediaType = ocispec.MediaTypeImageLayer
	}
	layer := api.Layer{DiffID: diffID, UnpackedSize: member.unpackedSize, Blob: c.addBlob(member.blob, mediaType)}
	layer.Original = layer.Blob
	if member.format == scan.Tar {
		layer.Original = ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: member.digest, Size: member.size}
		c.addOriginal(member)
	}
	return layer
}

// addOriginal serves a member's own bytes. Those of a tar are decoded from its zstd form.
func (c *Catalog) addOriginal(member *member) {
	c.addBlob(member.blob, "")
	if member.format == scan.Tar {
		c.Blobs[member.digest] = Entry{Blob: splice.Blob{Digest: member.digest, Size: member.size}, DecodedFrom: member.blob.Digest}
	}
}

func (c *Catalog) addBlob(blob splice.Blob, mediaType string) ocispec.Descriptor {
	if _, known := c.Blobs[blob.Digest]; !known {
		c.Blobs[blob.Digest] = Entry{Blob: blob}
	}
	return ocispec.Descriptor{MediaType: mediaType, Digest: blob.Digest, Size: blob.Size}
}

func (c *Catalog) addManifest(blob splice.Blob, mediaType string) ocispec.Descriptor {
	c.Blobs[blob.Digest] = Entry{Blob: blob, MediaType: mediaType}
	return c.addBlob(blob, mediaType)
}

func (c *Catalog) makeManifest(cache Cache, config ocispec.Descriptor, layers []ocispec.Descriptor) (ocispec.Descriptor, error) {
	text, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    config,
		Layers:    layers,
	})
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	blob, err := splice.Store(cache, text)
	return c.addManifest(blob, ocispec.MediaTypeImageManifest), err
}
