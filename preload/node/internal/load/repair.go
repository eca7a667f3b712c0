//go:build linux

package load

import (
	"context"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/imageplan"
)

// ReplaceDamaged fetches every discarded layer that the repo serves under the same digest, even
// if no step uses it. That also mends the images of other releases and of users that share it.
func (l *Loader) ReplaceDamaged(ctx context.Context, steps []imageplan.Step) error {
	for _, step := range steps {
		for _, layer := range step.Image.Layers {
			for _, blob := range []ocispec.Descriptor{layer.Blob, layer.Original} {
				if !l.State.Damaged[blob.Digest] {
					continue
				}
				if err := l.fetchBlob(ctx, step.Image, blob, nil); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
