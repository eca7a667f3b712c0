//go:build linux

package store

import (
	"context"

	"github.com/containerd/containerd/v2/core/images"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
)

// Refresh returns a State with the image names, pins and containers as they are at this moment.
// Its blobs and snapshots can be those of the earlier State, so it is much cheaper than a Scan.
func (s *Store) Refresh(ctx context.Context, earlier *State) (*State, error) {
	state := &State{
		Inventory: earlier.Inventory, Records: map[string]images.Image{},
		store: s, byTarget: earlier.byTarget, blobInfo: earlier.blobInfo, snapshots: earlier.snapshots,
	}
	state.Images, state.Containers = map[string]preload.NodeImage{}, nil
	if err := state.listImages(ctx); err != nil {
		return nil, s.wrap("listing images", err)
	}
	for name, record := range state.Records {
		image, known := earlier.Images[name]
		if !known || image.Target.Digest != record.Target.Digest {
			return s.Scan(ctx, nil)
		}
		state.Images[name] = withPins(image, record)
	}
	return state, s.wrap("listing containers", state.listContainers(ctx))
}
