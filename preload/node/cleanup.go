//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// ErrRemovalFailed reports a cleanup in which some names could not be removed.
var ErrRemovalFailed = errors.New("could not be removed")

// CleanupOptions shape a cleanup. The zero value only plans.
type CleanupOptions struct {
	// Apply carries the plan out.
	Apply bool
	// Keep holds results of preload.NormalizeKeep.
	Keep []string
}

// Cleanup removes the list's images that nothing on the node needs. A failed removal does
// not stop the others; it shows in its decision, and the call ends in ErrRemovalFailed.
func (n *Node) Cleanup(ctx context.Context, list api.Cleanup, options CleanupOptions) (api.CleanupResult, error) {
	result := api.CleanupResult{Images: []api.CleanupDecision{}}
	held, err := n.survey(ctx, nil)
	if err != nil {
		return result, err
	}
	sweep, err := preload.NewSweep(list, held.Inventory, options.Keep)
	if err != nil {
		return result, err
	}
	// Sizes must be read while the snapshots are still there.
	garbage, err := n.newGarbage(ctx, held, slices.Concat(sweep.Removals...))
	if err != nil {
		return result, err
	}
	result.Images = sweep.Decisions
	if !options.Apply {
		result.BytesFreed = garbage.size(slices.Concat(sweep.Removals...))
		return result, nil
	}
	result.Applied = true
	removed, err := n.removeAll(ctx, held, sweep)
	result.BytesFreed = garbage.size(removed)
	return result, cmp.Or(ctx.Err(), err, n.collect(ctx))
}

// removeAll returns the names that are gone, and notes failures in the sweep's decisions.
func (n *Node) removeAll(ctx context.Context, held *survey, sweep preload.Sweep) (removed []string, first error) {
	failures := map[string]error{}
	for _, names := range sweep.Removals {
		var failure error
		for _, name := range names {
			// After a failure the image's tag stays, so that the next run finds the rest.
			if failure == nil {
				failure = n.remove(ctx, name, held.records[name].Target)
			}
			if failure != nil {
				failures[name] = failure
			} else {
				removed = append(removed, name)
			}
		}
	}
	for i, decision := range sweep.Decisions {
		if err := failures[decision.Name]; err != nil {
			sweep.Decisions[i].Error = err.Error()
			first = cmp.Or(first, fmt.Errorf("%d of the old names %w, such as %s: %w; run it again", len(failures), ErrRemovalFailed, decision.Name, err))
		}
	}
	return removed, first
}

// remove names the target, so that containerd 2 spares a name that has come to mean another image.
func (n *Node) remove(ctx context.Context, name string, target ocispec.Descriptor) error {
	if err := n.images.Delete(ctx, name, images.DeleteTarget(&target)); !errdefs.IsNotFound(err) {
		return err
	}
	return nil
}
