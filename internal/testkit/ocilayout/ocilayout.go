// Package ocilayout builds what a registry can hold, as an OCI layout: images, indexes, charts,
// signatures and other artifacts. The same calls always give the same bytes.
package ocilayout

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

var version = specs.Versioned{SchemaVersion: 2}

// Layout is an OCI layout in memory.
type Layout struct {
	Blobs map[digest.Digest][]byte
	// Entries are those of index.json.
	Entries []ocispec.Descriptor

	t testing.TB
}

// New returns an empty layout.
func New(t testing.TB) *Layout { return &Layout{Blobs: map[digest.Digest][]byte{}, t: t} }

// Blob stores bytes.
func (l *Layout) Blob(mediaType string, data []byte) ocispec.Descriptor {
	l.Blobs[digest.FromBytes(data)] = data
	return ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
}

// Manifest stores a manifest, and fills in its version and media type.
func (l *Layout) Manifest(manifest ocispec.Manifest) ocispec.Descriptor {
	manifest.Versioned, manifest.MediaType = version, ocispec.MediaTypeImageManifest
	return l.Blob(manifest.MediaType, encode(l.t, manifest))
}

// Image stores a Linux image with its layers in gzip.
func (l *Layout) Image(architecture string, layers ...repotest.Layer) ocispec.Descriptor {
	config := ocispec.Image{Platform: ocispec.Platform{OS: "linux", Architecture: architecture}, RootFS: ocispec.RootFS{Type: "layers"}}
	var manifest ocispec.Manifest
	for _, layer := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.DiffID())
		manifest.Layers = append(manifest.Layers, l.Blob(ocispec.MediaTypeImageLayerGzip, l.gzip(layer)))
	}
	manifest.Config = l.Blob(ocispec.MediaTypeImageConfig, encode(l.t, config))
	image := l.Manifest(manifest)
	image.Platform = &config.Platform
	return image
}

// Index stores an index.
func (l *Layout) Index(children ...ocispec.Descriptor) ocispec.Descriptor {
	return l.Blob(ocispec.MediaTypeImageIndex, encode(l.t, ocispec.Index{Versioned: version, MediaType: ocispec.MediaTypeImageIndex, Manifests: children}))
}

// Artifact stores a file as `oras attach` does, or as `oras push` does if subject is nil.
func (l *Layout) Artifact(artifactType string, subject *ocispec.Descriptor, file []byte) ocispec.Descriptor {
	return l.Manifest(ocispec.Manifest{
		ArtifactType: artifactType,
		Config:       l.Blob(ocispec.MediaTypeEmptyJSON, []byte("{}")),
		Layers:       []ocispec.Descriptor{l.Blob(ocispec.MediaTypeImageLayer, file)},
		Subject:      subject,
		Annotations:  map[string]string{"made-by": "a test"},
	})
}

// Chart stores a Helm chart as `helm push` does.
func (l *Layout) Chart(name, chartVersion string) ocispec.Descriptor {
	metadata := fmt.Appendf(nil, `{"apiVersion":"v2","name":%q,"version":%q}`, name, chartVersion)
	packaged := l.gzip(repotest.Tar(repotest.File{Path: name + "/Chart.yaml", Data: metadata}))
	return l.Manifest(ocispec.Manifest{
		Config: l.Blob("application/vnd.cncf.helm.config.v1+json", metadata),
		Layers: []ocispec.Descriptor{l.Blob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", packaged)},
	})
}

// Signature stores a signature as cosign 2 does, and returns the tag that cosign gives it.
func (l *Layout) Signature(signed ocispec.Descriptor) (tag string, signature ocispec.Descriptor) {
	payload := l.Blob("application/vnd.dev.cosign.simplesigning.v1+json", fmt.Appendf(nil, `{"signs":%q}`, signed.Digest))
	config := encode(l.t, ocispec.Image{RootFS: ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{payload.Digest}}})
	return "sha256-" + signed.Digest.Encoded() + ".sig", l.Manifest(ocispec.Manifest{Config: l.Blob(ocispec.MediaTypeImageConfig, config), Layers: []ocispec.Descriptor{payload}})
}

// Name adds an entry to index.json. An empty name is left out, and annotations are keys and values in turn.
func (l *Layout) Name(name string, manifest ocispec.Descriptor, annotations ...string) ocispec.Descriptor {
	entry := manifest
	entry.Annotations = map[string]string{}
	if name != "" {
		entry.Annotations[ocispec.AnnotationRefName] = name
	}
	for pair := range slices.Chunk(annotations, 2) {
		entry.Annotations[pair[0]] = pair[1]
	}
	l.Entries = append(l.Entries, entry)
	return manifest
}

// Files returns the layout's files.
func (l *Layout) Files() []repotest.File {
	files := []repotest.File{
		{Path: ocispec.ImageLayoutFile, Data: encode(l.t, ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion})},
		{Path: ocispec.ImageIndexFile, Data: encode(l.t, ocispec.Index{Versioned: version, Manifests: l.Entries})},
	}
	for _, blob := range slices.Sorted(maps.Keys(l.Blobs)) {
		files = append(files, repotest.File{Path: "blobs/sha256/" + blob.Encoded(), Data: l.Blobs[blob]})
	}
	return files
}

// Dir writes the layout to a temporary directory.
func (l *Layout) Dir() string {
	dir := l.t.TempDir()
	require.NoError(l.t, os.MkdirAll(filepath.Join(dir, "blobs", "sha256"), 0o755))
	for _, file := range l.Files() {
		require.NoError(l.t, os.WriteFile(filepath.Join(dir, file.Path), file.Data, 0o644))
	}
	return dir
}

func (l *Layout) gzip(data []byte) []byte {
	var packed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	require.NoError(l.t, err)
	_, err = writer.Write(data)
	require.NoError(l.t, err)
	require.NoError(l.t, writer.Close())
	return packed.Bytes()
}

func encode[T any](t testing.TB, document T) []byte {
	text, err := json.Marshal(document)
	require.NoError(t, err)
	return text
}
