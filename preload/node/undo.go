//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"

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
	if result.NodeRelease, err = n.releaseBefore(ctx, result.Release); err != nil {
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
	target := ledgerTarget(release, result.NodeRelease)
	plan, err := ledger.PlanUndo(ctx, state, target)
	if err != nil {
		return result, err
	}
	garbage, err := n.store.MeasureGarbage(ctx, state, plan.Remove)
	if err != nil {
		return result, err
	}
	if options.DryRun {
		result.Removed, result.Released = append(result.Removed, plan.Remove...), append(result.Released, plan.Unpin...)
		result.Kept = append(result.Kept, plan.Kept...)
		for _, image := range plan.Restore {
			result.Restored = append(result.Restored, image.Name)
		}
	} else if err = n.unpinAndRestore(ctx, state, plan, &result); err == nil {
		err = n.removeCreated(ctx, state, target, &result)
	}
	slices.Sort(result.Removed)
	result.BytesFreed = garbage.Size(result.Removed)
	return result, err
}

// releaseBefore returns the node's release, provided that it has yet to reach version. It is ""
// for a host root that is not Harvester's.
func (n *Node) releaseBefore(ctx context.Context, version string) (string, error) {
	installed, err := n.installedRelease()
	running := installed.version
	switch {
	case err != nil:
		return "", fmt.Errorf("%w: %w", ErrReleaseUnknown, err)
	case running == "" && n.hostRoot == "":
		return "", fmt.Errorf("%w, since its files are not visible from here", ErrReleaseUnknown)
	case running == "":
		// A node does not lose its release file, so one that a preload saw means a wrong host root.
		state, err := n.store.Scan(ctx, nil)
		if err == nil && ledger.SawNodeRelease(state) {
			err = fmt.Errorf("%w: %s, though a preload found the node's release file", ErrReleaseUnknown, installed)
		}
		return "", err
	case ledger.Reached(running, version):
		return running, fmt.Errorf("%w: it runs %s, and may need what was preloaded for %s", ErrReleaseInstalled, running, version)
	}
	return running, nil
}

func (n *Node) unpinAndRestore(ctx context.Context, state *store.State, plan ledger.Undo, result *api.UndoResult) error {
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
	return nil
}

// removeCreated removes one image at a time. The kubelet and others keep working meanwhile, so it
// looks at the node before each, and plans again if anything has changed.
func (n *Node) removeCreated(ctx context.Context, state *store.State, target ledger.Target, result *api.UndoResult) (err error) {
	watch, stop := n.store.Watch(ctx)
	defer stop()
	var pending [][]string
	for ; ; pending = pending[1:] {
		if len(pending) == 0 || !watch.Unchanged(ctx, state, pending[0]) || !n.notesUnchanged(ctx, state, pending[0][0]) {
			if state, err = n.store.RefreshWithLabels(ctx, state); err != nil {
				return err
			}
			plan, err := ledger.PlanUndo(ctx, state, target)
			if err != nil {
				return err
			}
			if len(plan.Remove) == 0 {
				result.Kept = append(result.Kept, plan.Kept...)
				return errors.Join(plan.Edits.Apply(ctx, n.store), n.store.DropLeases(ctx), n.store.CollectGarbage(ctx))
			}
			pending = groupByImage(state, plan.Remove)
		}
		for _, name := range pending[0] {
			if err := watch.RemoveImage(ctx, state.Records[name]); err != nil {
				return fmt.Errorf("%s %w: %w; run it again", name, ErrRemovalFailed, err)
			}
			result.Removed = append(result.Removed, name)
		}
	}
}

// notesUnchanged reads the notes of a name's image again, since containerd announces no change of a blob's labels.
func (n *Node) notesUnchanged(ctx context.Context, state *store.State, name string) bool {
	id := state.Images[name].ID
	labels, err := n.store.BlobLabels(ctx, id)
	return err == nil && maps.Equal(labels, state.BlobLabels[id])
}

// groupByImage keeps the order of the names within each image, and of the images' first names.
func groupByImage(state *store.State, names []string) (groups [][]string) {
	position := map[digest.Digest]int{}
	for _, name := range names {
		id := state.Images[name].ID
		if _, seen := position[id]; !seen {
			position[id], groups = len(groups), append(groups, nil)
		}
		groups[position[id]] = append(groups[position[id]], name)
	}
	return groups
}
