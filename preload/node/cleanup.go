//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/ledger"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/sweep"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// CleanupOptions configure a cleanup. The zero value only plans.
type CleanupOptions struct {
	// Apply carries the plan out.
	Apply bool
	// Keep and WorkloadImages name the images to keep, as in preload.CleanupScope.
	Keep, WorkloadImages []string
	// SkipVersionCheck applies the plan even if the node does not seem to run the list's new
	// release. A list of all previous releases still spares the release that the node runs.
	SkipVersionCheck bool
	// Unpin and Unstage call the Node's methods of those names once the plan has been applied,
	// unless the node awaits an upgrade.
	Unpin, Unstage bool
	// OnWarning, if set, is told of a release that could not be checked, and in a dry run of the
	// *VersionCheckError that applying the plan would return.
	OnWarning func(error)
}

// Cleanup removes the list's images that nothing on the node needs, as preload.PlanCleanup
// decides. On a node that does not run the list's new release it removes nothing and returns a
// *VersionCheckError, except that a list of all previous releases may be applied before the
// upgrade. A failed removal does not stop the others: it is noted in its decision, and Cleanup
// returns ErrRemovalFailed.
func (n *Node) Cleanup(ctx context.Context, list api.Cleanup, options CleanupOptions) (api.CleanupResult, error) {
	result := api.CleanupResult{Images: []api.CleanupDecision{}}
	state, err := n.store.Scan(ctx, nil)
	if err != nil {
		return result, err
	}
	scope, err := n.cleanupScope(list, state, options)
	if err != nil {
		return result, err
	}
	plan, err := preload.PlanCleanup(list, state.Inventory, scope)
	if err != nil {
		return result, err
	}
	toRemove := slices.Concat(plan.Removals...)
	garbage, err := n.store.MeasureGarbage(ctx, state, toRemove)
	if err != nil {
		return result, err
	}
	result.Images, result.Unmatched, result.UpgradeAhead = plan.Decisions, plan.Unmatched, plan.UpgradeAhead
	if !options.Apply {
		result.BytesFreed = garbage.Size(toRemove)
		return result, nil
	}
	outcome := sweep.Run(ctx, n.store, state, plan, func(inv preload.Inventory) (preload.NodeCleanup, error) {
		return preload.PlanCleanup(list, inv, scope)
	})
	result.Applied, result.Images, result.UpgradeAhead = true, outcome.Decisions, outcome.UpgradeAhead
	result.BytesFreed = garbage.Size(outcome.Removed)
	if err := ctx.Err(); err != nil {
		return result, err
	}
	if result.UpgradeAhead != "" {
		options.Unpin, options.Unstage = false, false
	}
	return result, errors.Join(removalError(outcome.Failures), n.finishCleanup(ctx, options))
}

// cleanupScope checks the node's release against the list, and says what the cleanup must keep.
func (n *Node) cleanupScope(list api.Cleanup, state *store.State, options CleanupOptions) (preload.CleanupScope, error) {
	warn := options.OnWarning
	if warn == nil {
		warn = func(error) {}
	}
	installed, err := n.installedRelease()
	scope := preload.CleanupScope{
		Keep: options.Keep, WorkloadImages: options.WorkloadImages, NodeRelease: installed.version, PinnedFor: ledger.PinnedFor(state),
	}
	if options.SkipVersionCheck || scope.BeforeUpgrade(list) {
		return scope, nil
	}
	if err == nil {
		err = installed.checkCleanup(list, state.Inventory)
	}
	switch {
	case err != nil && options.Apply:
		return scope, &VersionCheckError{Version: list.To, Err: err}
	case err != nil:
		warn(&VersionCheckError{Version: list.To, Err: err})
	case !installed.comparesTo(list.To):
		warn(fmt.Errorf("%w: %s", ErrReleaseNotChecked, installed))
	}
	return scope, nil
}

// removalError names the first of the failures.
func removalError(failures map[string]error) error {
	if len(failures) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(failures)))
	return fmt.Errorf("%d of the old names %w, such as %s: %w; run it again", len(failures), ErrRemovalFailed, first, failures[first])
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
