package ocilayout

import (
	"encoding/json"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"
)

type storedManifest struct {
	data      []byte
	mediaType string
}

func (m storedManifest) RawManifest() ([]byte, error) { return m.data, nil }
func (m storedManifest) MediaType() (types.MediaType, error) {
	return types.MediaType(m.mediaType), nil
}

// Upload puts a manifest and all below it into a loopback registry, under a full name.
func (l *Layout) Upload(fullName string, manifest ocispec.Descriptor, options ...remote.Option) ocispec.Descriptor {
	ref, err := name.ParseReference(fullName)
	require.NoError(l.t, err)
	var parts struct {
		Manifests, Layers []ocispec.Descriptor
		Config            ocispec.Descriptor
	}
	require.NoError(l.t, json.Unmarshal(l.Blobs[manifest.Digest], &parts))
	for _, child := range parts.Manifests {
		l.Upload(ref.Context().Digest(child.Digest.String()).Name(), child, options...)
	}
	for _, blob := range slices.Concat(parts.Layers, []ocispec.Descriptor{parts.Config}) {
		if data, stored := l.Blobs[blob.Digest]; stored {
			require.NoError(l.t, remote.WriteLayer(ref.Context(), static.NewLayer(data, types.MediaType(blob.MediaType)), options...))
		}
	}
	require.NoError(l.t, remote.Put(ref, storedManifest{l.Blobs[manifest.Digest], manifest.MediaType}, options...))
	return manifest
}
