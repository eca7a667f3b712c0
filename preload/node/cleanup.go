//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// CleanupOptions configure a cleanup. The zero value only plans.
type CleanupOptions struct {
	// Apply carries the plan out.
	Apply bool
	// Keep holds results of preload.NormalizeKeep.
	Keep []string
	// SkipVersionCheck applies the plan even if CheckRelease fails for the list's new release.
	SkipVersionCheck bool
	// Unpin and Unstage call the Node's methods of those names once the plan has been applied.
	Unpin, Unstage bool
}

// Cleanup removes the list's images that nothing on the node needs. On a node that does not run
// the list's new release it removes nothing and returns a *VersionCheckError. A failed removal
// does not stop the others: it is noted in its decision, and Cleanup returns ErrRemovalFailed.
func (n *Node) Cleanup(ctx context.Context, list api.Cleanup, options CleanupOptions) (api.CleanupResult, error) {
	result := api.CleanupResult{Images: []api.CleanupDecision{}}
	if options.Apply && !options.SkipVersionCheck {
		if err := n.CheckRelease(list.To); err != nil {
			return result, err
		}
	}
	state, err := n.store.Scan(ctx, nil)
	if err != nil {
		return result, err
	}
	cleanup, err := preload.DecideCleanup(list, state.Inventory, options.Keep)
	if err != nil {
		return result, err
	}
	toRemove := slices.Concat(cleanup.Removals...)
	garbage, err := n.store.MeasureGarbage(ctx, state, toRemove)
	if err != nil {
		return result, err
	}
	result.Images = cleanup.Decisions
	if !options.Apply {
		result.BytesFreed = garbage.Size(toRemove)
		return result, nil
	}
	removed, failures := n.removeNames(ctx, state, cleanup.Removals)
	result.Applied, result.BytesFreed = true, garbage.Size(removed)
	removalErr := noteFailures(result.Images, failures)
	if err := ctx.Err(); err != nil {
		return result, err
	}
	return result, errors.Join(removalErr, n.finishCleanup(ctx, options))
}

// removeNames removes each image's names in order. After a failure it leaves that image's
// remaining names, the tag among them, so that the next run finds the image again.
func (n *Node) removeNames(ctx context.Context, state *store.State, removals [][]string) (removed []string, failures map[string]error) {
	failures = map[string]error{}
	for _, names := range removals {
		var failure error
		for _, name := range names {
			if failure == nil {
				failure = n.store.RemoveImage(ctx, state.Records[name])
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

// noteFailures writes each failure into its decision, and returns an error that names the first.
func noteFailures(decisions []api.CleanupDecision, failures map[string]error) (first error) {
	for i, decision := range decisions {
		err := failures[decision.Name]
		if err == nil {
			continue
		}
		decisions[i].Error = err.Error()
		if first == nil {
			first = fmt.Errorf("%d of the old names %w, such as %s: %w; run it again", len(failures), ErrRemovalFailed, decision.Name, err)
		}
	}
	return first
}

// finishCleanup runs the steps that follow the removals. Each runs even if an earlier one failed.
func (n *Node) finishCleanup(ctx context.Context, options CleanupOptions) error {
	collectErr := n.store.CollectGarbage(ctx)
	var unpinErr, unstageErr error
	if options.Unpin {
		_, unpinErr = n.Unpin(ctx)
	}
	if options.Unstage {
		_, unstageErr = n.Unstage()
	}
	return errors.Join(collectErr, unpinErr, unstageErr)
}
