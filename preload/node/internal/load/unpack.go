//go:build linux

package load

import (
	"context"

	"github.com/containerd/platforms"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// unpackers is low because unpacking is bound by the disk.
const unpackers = 2

// Unpack makes the snapshots of every image that this node can run.
func Unpack(ctx context.Context, into *store.Store, images []api.Image) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(unpackers)
	for _, image := range images {
		if platform, err := platforms.Parse(image.Platform); err == nil && !platforms.Default().Match(platform) {
			continue
		}
		group.Go(func() error { return into.Unpack(ctx, image.Name) })
	}
	return group.Wait()
}
