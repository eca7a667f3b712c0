//go:build linux

package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
)

const (
	// maxDocumentSize bounds a manifest, an index or a config that is read from the node.
	maxDocumentSize = 8 << 20
	maxIndexDepth   = 4
)

// Resolve describes the image at a target, as far as the node held it during the scan.
func (s *State) Resolve(ctx context.Context, target ocispec.Descriptor) (preload.NodeImage, error) {
	image := preload.NodeImage{Target: target}
	err := s.resolve(ctx, target, &image)
	return image, s.store.wrap("reading "+target.Digest.String(), err)
}

// IDOf returns the ID of the image at a target, or "" if that cannot be read. Unlike Resolve it
// also knows content that is newer than the scan, and it leaves the State as it is.
func (s *State) IDOf(ctx context.Context, target ocispec.Descriptor) digest.Digest {
	if image, known := s.byTarget[target.Digest]; known {
		return image.ID
	}
	config, _ := images.Config(ctx, s.store.content, target, platforms.Default())
	return config.Digest
}

// resolve fills in an image's ID and layers from the node's content. Unlike containerd's own
// helpers, it does not fail on a missing part or on an image of another platform.
func (s *State) resolve(ctx context.Context, target ocispec.Descriptor, image *preload.NodeImage) error {
	for range maxIndexDepth {
		if !images.IsIndexType(target.MediaType) {
			break
		}
		index, err := readDocument[ocispec.Index](ctx, s, target)
		if index == nil {
			return err
		}
		for _, entry := range index.Manifests {
			image.Manifests = append(image.Manifests, entry.Digest)
		}
		target = s.chooseManifest(index.Manifests)
	}
	manifest, err := readDocument[ocispec.Manifest](ctx, s, target)
	if manifest == nil {
		return err
	}
	image.ID, image.Layers = manifest.Config.Digest, manifest.Layers
	config, err := readDocument[struct{ RootFS ocispec.RootFS }](ctx, s, manifest.Config)
	if config != nil && len(config.RootFS.DiffIDs) == len(image.Layers) {
		image.DiffIDs = config.RootFS.DiffIDs
	}
	return err
}

// chooseManifest returns the best entry for this node's platform, or failing that the first
// that the node holds and that is not an attestation.
func (s *State) chooseManifest(entries []ocispec.Descriptor) ocispec.Descriptor {
	native := platforms.Default()
	var best, fallback ocispec.Descriptor
	for _, entry := range entries {
		_, present := s.blobInfo[entry.Digest]
		switch {
		case entry.Platform != nil && native.Match(*entry.Platform):
			if best.Digest == "" || native.Less(*entry.Platform, *best.Platform) {
				best = entry
			}
		case present && fallback.Digest == "" && (entry.Platform == nil || entry.Platform.OS != "unknown"):
			fallback = entry
		}
	}
	if best.Digest == "" {
		return fallback
	}
	return best
}

// readDocument returns nil, and no error, for a blob that is absent, damaged or not JSON.
func readDocument[T any](ctx context.Context, s *State, blob ocispec.Descriptor) (*T, error) {
	info, present := s.blobInfo[blob.Digest]
	if !present || info.Size == 0 || info.Size > maxDocumentSize {
		return nil, nil
	}
	data := make([]byte, info.Size)
	if ok, err := s.readBlob(ctx, blob.Digest, data, 0); !ok {
		return nil, err
	}
	if blob.Digest.Algorithm().FromBytes(data) != blob.Digest {
		s.noteDamage(blob.Digest)
		return nil, nil
	}
	var document *T
	if err := json.Unmarshal(data, &document); err != nil {
		document = nil
	}
	return document, nil
}

// nativeError converts the gRPC errors that containerd's client passes on as they are.
func nativeError(err error) error {
	switch {
	case err == nil, errors.Is(err, io.EOF):
		return err
	case status.Code(err) == codes.OutOfRange:
		return fmt.Errorf("%w: %w", errdefs.ErrOutOfRange, err)
	case status.Code(err) != codes.Unknown:
		return errgrpc.ToNative(err)
	}
	return err
}
