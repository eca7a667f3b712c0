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
	removed, failures := n.removeAll(ctx, held, sweep.Removals)
	result.BytesFreed = garbage.size(removed)
	var first error
	for i, decision := range result.Images {
		if err := failures[decision.Name]; err != nil {
			result.Images[i].Error = err.Error()
			if first == nil {
				first = fmt.Errorf("%d of the old names %w, such as %s: %w; run it again", len(failures), ErrRemovalFailed, decision.Name, err)
			}
		}
	}
	return result, cmp.Or(ctx.Err(), first, n.collect(ctx))
}

func (n *Node) removeAll(ctx context.Context, held *survey, removals [][]string) (removed []string, failures map[string]error) {
	failures = map[string]error{}
	for _, names := range removals {
		var failure error
		for _, name := range names {
			// After a failure the image's tag stays, so that the next run finds the rest.
			if failure == nil {
				// containerd 2 leaves a name alone that has come to mean another image.
				target := held.records[name].Target
				if failure = n.images.Delete(ctx, name, images.DeleteTarget(&target)); errdefs.IsNotFound(failure) {
					failure = nil
				}
			}
			if failure != nil {
				failures[name] = failure
			} else {
				removed = append(removed, name)
			}
		}
	}
	return removed, failures
}
