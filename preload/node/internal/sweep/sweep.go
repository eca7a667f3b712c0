//go:build linux

// Package sweep carries out a cleanup plan. The kubelet and others keep working meanwhile, so it
// looks at the node again before each image, and removes only what both plans agree on.
package sweep

import (
	"cmp"
	"context"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Planner makes the plan for what a node holds.
type Planner func(preload.Inventory) (preload.NodeCleanup, error)

// Outcome is what became of a plan.
type Outcome struct {
	// Decisions are the plan's, corrected for the names that stayed.
	Decisions []api.CleanupDecision
	Removed   []string
	Failures  map[string]error
	// UpgradeAhead is set if any of the plans had it.
	UpgradeAhead string
}

type sweeper struct {
	Outcome
	store           *store.Store
	replan          Planner
	planned, latest *store.State
}

// Run carries out a plan that was made from this state.
func Run(ctx context.Context, s *store.Store, state *store.State, plan preload.NodeCleanup, replan Planner) Outcome {
	w := sweeper{
		Outcome: Outcome{Decisions: slices.Clone(plan.Decisions), Failures: map[string]error{}, UpgradeAhead: plan.UpgradeAhead},
		store:   s, replan: replan, planned: state, latest: state,
	}
	for _, names := range plan.Removals {
		w.removeImage(ctx, names)
	}
	return w.Outcome
}

// removeImage removes one image's names in order. After a failure it leaves the remaining names,
// the tag among them, so that the next run finds the image again.
func (w *sweeper) removeImage(ctx context.Context, names []string) {
	fresh, err := w.lookAgain(ctx)
	going := w.stillGoing(names, fresh)
	for _, name := range names {
		_, exists := w.latest.Records[name]
		if err == nil && exists && !slices.Contains(going, name) {
			*w.decision(name) = api.CleanupDecision{Name: name, Reason: reasonToSpare(name, fresh)}
			continue
		}
		if err == nil && exists {
			err = w.store.RemoveImage(ctx, w.planned.Records[name])
		}
		if err != nil {
			w.Failures[name], w.decision(name).Error = err, err.Error()
		} else {
			w.Removed = append(w.Removed, name)
		}
	}
}

func (w *sweeper) lookAgain(ctx context.Context) (preload.NodeCleanup, error) {
	state, err := w.store.Refresh(ctx, w.latest)
	if err != nil {
		return preload.NodeCleanup{}, err
	}
	fresh, err := w.replan(state.Inventory)
	w.latest, w.UpgradeAhead = state, cmp.Or(w.UpgradeAhead, fresh.UpgradeAhead)
	return fresh, err
}

// stillGoing returns the fresh plan's removal of this image, provided that it takes only names
// that were planned and that still refer to the same content.
func (w *sweeper) stillGoing(planned []string, fresh preload.NodeCleanup) []string {
	isChanged := func(name string) bool {
		return !slices.Contains(planned, name) || w.latest.Records[name].Target.Digest != w.planned.Records[name].Target.Digest
	}
	for _, names := range fresh.Removals {
		if !slices.ContainsFunc(names, isChanged) {
			return names
		}
	}
	return nil
}

func (w *sweeper) decision(name string) *api.CleanupDecision {
	return &w.Decisions[slices.IndexFunc(w.Decisions, func(d api.CleanupDecision) bool { return d.Name == name })]
}

func reasonToSpare(name string, fresh preload.NodeCleanup) string {
	for _, decision := range fresh.Decisions {
		if decision.Name == name && !decision.Remove {
			return decision.Reason
		}
	}
	return "its image changed while the cleanup ran"
}
