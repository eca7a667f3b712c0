//go:build linux

package node

import (
	"context"
	"fmt"
	"strings"

	"github.com/containerd/errdefs"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/ledger"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/pin"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// PinImages protects images that are already on the node from the kubelet's collection. It pins
// those that it finds, and names the absent or incomplete ones in an ErrNotOnNode.
func (n *Node) PinImages(ctx context.Context, names []string) error {
	return n.withEachImage(ctx, names, func(state *store.State, name string) error {
		if err := ledger.PinByName(state, name).Apply(ctx, n.store); err != nil {
			return err
		}
		return n.store.SetLabels(ctx, state.Records[name], pin.Add(state.Records[name].Labels))
	})
}

// CheckImages returns the ErrNotOnNode that PinImages would, and pins nothing.
func (n *Node) CheckImages(ctx context.Context, names []string) error {
	return n.withEachImage(ctx, names, func(*store.State, string) error { return nil })
}

// withEachImage calls found with the full name of each image that can run, and reports the others.
func (n *Node) withEachImage(ctx context.Context, names []string, found func(*store.State, string) error) error {
	state, err := n.store.Scan(ctx, nil)
	if err != nil {
		return err
	}
	var absent []string
	for _, name := range names {
		if name, err = metadata.NormalizeName(name); err != nil {
			return err
		}
		if image, ok := state.Images[name]; !ok || !state.CanRun(image) {
			absent = append(absent, name)
		} else if err := found(state, name); err != nil {
			return err
		}
	}
	if len(absent) > 0 {
		return fmt.Errorf("%s: %w; pull or import what is missing, then pin it", strings.Join(absent, ", "), ErrNotOnNode)
	}
	return nil
}

// pinAgain sets pins that were lost.
func (n *Node) pinAgain(ctx context.Context, state *store.State, names []string) error {
	for _, name := range names {
		record := state.Records[name]
		if err := n.store.SetLabels(ctx, record, pin.Add(record.Labels)); err != nil && !errdefs.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// Unpin releases the pins that carry our label, and the leases of unfinished preloads.
// An image that RKE2 has pinned too stays pinned.
func (n *Node) Unpin(ctx context.Context) (api.UnpinResult, error) {
	result := api.UnpinResult{Released: []string{}, StillPinned: []string{}, Unstaged: []string{}}
	state, err := n.store.Scan(ctx, nil)
	if err != nil {
		return result, err
	}
	// The notes go first, or a run that is killed would leave released pins that look lost.
	if err := ledger.ForgetPins(state).Apply(ctx, n.store); err != nil {
		return result, err
	}
	records, err := n.store.ImagesWithLabel(ctx, pin.OurLabel)
	if err != nil {
		return result, err
	}
	for _, record := range records {
		if err := n.store.SetLabels(ctx, record, pin.Release(record.Labels)); err != nil && !errdefs.IsNotFound(err) {
			return result, err
		}
		result.Released = append(result.Released, record.Name)
		if pin.ByOthers(record.Labels) {
			result.StillPinned = append(result.StillPinned, record.Name)
		}
	}
	return result, n.store.DropLeases(ctx)
}
