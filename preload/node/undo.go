//go:build linux

package node

import (
	"cmp"
	"context"
	"fmt"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/ledger"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/pin"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/stage"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// UndoOptions configure an undo. The zero value acts.
type UndoOptions struct {
	// DryRun tells what would be taken back, and changes nothing.
	DryRun bool
}

// Undo takes back what preloads of the repo's release added to the node, and nothing else. It
// removes the archives and image names that they created, gives back the names that they moved,
// and releases their pins. A name that a container uses, that someone else pins or that another
// preloaded release needs is kept.
//
// It changes nothing and returns ErrReleaseInstalled if the node runs that release or a later one,
// and ErrReleaseUnknown if it cannot tell. After another error, the result describes the work done so far.
func (n *Node) Undo(ctx context.Context, repo Repo, options UndoOptions) (api.UndoResult, error) {
	result := api.UndoResult{
		DryRun: options.DryRun, Removed: []string{}, Restored: []string{}, Released: []string{}, Unstaged: []string{}, Kept: []api.KeptName{},
	}
	release, err := repo.Release(ctx)
	if err != nil {
		return result, err
	}
	result.Release = release.Version()
	if result.NodeRelease, err = n.releaseBefore(result.Release); err != nil {
		return result, err
	}
	// The archives go first, since RKE2 would import their images again.
	if result.Unstaged, err = stage.Undo(ctx, cmp.Or(n.hostRoot, "/"), result.Release, options.DryRun); err != nil {
		return result, err
	}
	state, err := n.store.Scan(ctx, nil)
	if err != nil {
		return result, err
	}
	plan, err := ledger.PlanUndo(ctx, state, ledgerTarget(release, result.NodeRelease))
	if err != nil {
		return result, err
	}
	garbage, err := n.store.MeasureGarbage(ctx, state, plan.Remove)
	if err != nil {
		return result, err
	}
	result.Kept = append(result.Kept, plan.Kept...)
	if options.DryRun {
		result.Removed, result.Released = append(result.Removed, plan.Remove...), append(result.Released, plan.Unpin...)
		for _, image := range plan.Restore {
			result.Restored = append(result.Restored, image.Name)
		}
	} else {
		err = n.applyUndo(ctx, state, plan, &result)
	}
	result.BytesFreed = garbage.Size(result.Removed)
	return result, err
}

// releaseBefore returns the node's release, provided that it has yet to reach version. It is ""
// for a host root that is not Harvester's.
func (n *Node) releaseBefore(version string) (string, error) {
	installed, err := n.installedRelease()
	running := installed.version
	switch {
	case err != nil:
		return "", fmt.Errorf("%w: %w", ErrReleaseUnknown, err)
	case running == "" && n.hostRoot == "":
		return "", fmt.Errorf("%w, since its files are not visible from here", ErrReleaseUnknown)
	case ledger.Reached(running, version):
		return running, fmt.Errorf("%w: it runs %s, and may need what was preloaded for %s", ErrReleaseInstalled, running, version)
	}
	return running, nil
}

func (n *Node) applyUndo(ctx context.Context, state *store.State, plan ledger.Undo, result *api.UndoResult) error {
	for _, name := range plan.Unpin {
		record := state.Records[name]
		if err := n.store.SetLabels(ctx, record, pin.Release(record.Labels)); err != nil && !errdefs.IsNotFound(err) {
			return err
		}
		result.Released = append(result.Released, name)
	}
	for _, image := range plan.Restore {
		if _, err := n.store.PutImage(ctx, images.Image{Name: image.Name, Target: image.Target}); err != nil {
			return err
		}
		result.Restored = append(result.Restored, image.Name)
	}
	for _, name := range plan.Remove {
		if err := n.store.RemoveImage(ctx, state.Records[name]); err != nil {
			return fmt.Errorf("%s %w: %w; run it again", name, ErrRemovalFailed, err)
		}
		result.Removed = append(result.Removed, name)
	}
	if err := plan.Edits.Apply(ctx, n.store); err != nil {
		return err
	}
	if err := n.store.DropLeases(ctx); err != nil {
		return err
	}
	return n.store.CollectGarbage(ctx)
}
