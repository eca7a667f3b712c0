//go:build linux

package load

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/imageplan"
)

// writeManifest stores the manifest with the labels by which containerd's collector follows it.
func (l *Loader) writeManifest(ctx context.Context, step imageplan.Step) (ocispec.Descriptor, error) {
	labels := map[string]string{"containerd.io/gc.ref.content.config": step.Image.Config.Digest.String()}
	for i, layer := range step.Layers {
		labels[fmt.Sprintf("containerd.io/gc.ref.content.l.%d", i)] = layer.Digest.String()
	}
	if served, ok := step.Manifest(); ok {
		return withoutAnnotations(served), l.fetchBlob(ctx, step.Image, served, labels)
	}
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: withoutAnnotations(step.Image.Config), Layers: step.Layers,
	}
	manifest.Config.MediaType = ocispec.MediaTypeImageConfig
	data, err := json.Marshal(manifest)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	own := ocispec.Descriptor{MediaType: manifest.MediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	return own, l.Store.WriteBlobWithRetry(ctx, own, labels, func(offset int64) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(data[offset:])), nil
	})
}

// withoutAnnotations drops a descriptor's annotations, which can name another tag.
func withoutAnnotations(d ocispec.Descriptor) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: d.MediaType, Digest: d.Digest, Size: d.Size}
}
