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
	watch           *store.Watch
	replan          Planner
	planned, latest *store.State
	// fresh is the plan for latest, or nil if the last look failed.
	fresh *freshPlan
	// decisions points into Decisions.
	decisions map[string]*api.CleanupDecision
}

// freshPlan is a plan, by name.
type freshPlan struct {
	// removals gives all the names that go together with a name.
	removals      map[string][]string
	reasonsToKeep map[string]string
}

// Run carries out a plan that was made from this state.
func Run(ctx context.Context, s *store.Store, state *store.State, plan preload.NodeCleanup, replan Planner) Outcome {
	watch, stop := s.Watch(ctx)
	defer stop()
	w := sweeper{
		Outcome: Outcome{Decisions: slices.Clone(plan.Decisions), Failures: map[string]error{}, UpgradeAhead: plan.UpgradeAhead},
		store:   s, watch: watch, replan: replan, planned: state, latest: state, decisions: map[string]*api.CleanupDecision{},
	}
	for i, decision := range w.Decisions {
		w.decisions[decision.Name] = &w.Decisions[i]
	}
	for _, names := range plan.Removals {
		w.removeImage(ctx, names)
	}
	return w.Outcome
}

// removeImage removes one image's names in order. After a failure it leaves the remaining names,
// the tag among them, so that the next run finds the image again.
func (w *sweeper) removeImage(ctx context.Context, names []string) {
	var going []string
	err := w.lookAgain(ctx, names)
	if err == nil {
		going = w.stillGoing(names)
	}
	for _, name := range names {
		_, exists := w.latest.Records[name]
		if err == nil && exists && !slices.Contains(going, name) {
			*w.decisions[name] = api.CleanupDecision{Name: name, Reason: cmp.Or(w.fresh.reasonsToKeep[name], "its image changed while the cleanup ran")}
			continue
		}
		if err == nil && exists {
			err = w.watch.RemoveImage(ctx, w.planned.Records[name])
		}
		if err != nil {
			w.Failures[name], w.decisions[name].Error = err, err.Error()
		} else {
			w.Removed = append(w.Removed, name)
		}
	}
}

// lookAgain makes fresh the plan for the node as it is now. Our own removals give no other image a
// reason to stay, so the last plan holds for as long as nothing else has changed.
func (w *sweeper) lookAgain(ctx context.Context, names []string) error {
	if w.watch.Unchanged(ctx, w.latest, names) && w.fresh != nil {
		return nil
	}
	w.fresh = nil
	state, err := w.store.Refresh(ctx, w.latest)
	if err != nil {
		return err
	}
	plan, err := w.replan(state.Inventory)
	w.latest, w.UpgradeAhead = state, cmp.Or(w.UpgradeAhead, plan.UpgradeAhead)
	if err == nil {
		w.fresh = byName(plan)
	}
	return err
}

func byName(plan preload.NodeCleanup) *freshPlan {
	fresh := &freshPlan{removals: map[string][]string{}, reasonsToKeep: map[string]string{}}
	for _, names := range plan.Removals {
		for _, name := range names {
			fresh.removals[name] = names
		}
	}
	for _, decision := range plan.Decisions {
		if !decision.Remove {
			fresh.reasonsToKeep[decision.Name] = decision.Reason
		}
	}
	return fresh
}

// stillGoing returns the fresh plan's removal of this image, provided that it takes only names
// that were planned and that still refer to the same content.
func (w *sweeper) stillGoing(planned []string) []string {
	isChanged := func(name string) bool {
		return !slices.Contains(planned, name) || w.latest.Records[name].Target.Digest != w.planned.Records[name].Target.Digest
	}
	for _, name := range planned {
		if names := w.fresh.removals[name]; names != nil && !slices.ContainsFunc(names, isChanged) {
			return names
		}
	}
	return nil
}
