package controller

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// work returns nil when it is done. planstate.State.Conclude describes its other results.
type work func(context.Context) error

// actions is everything that the controller can do to a plan.
type actions struct {
	start, initialize, createInertUpgrade, downloadISO, createRepo, populateMetadata work
	preloadImages, upgradeCluster, upgradeNodes, awaitLastNode, cleanUpImages        work
	checkInertUpgrade, endInertUpgrade, restoreHooks, resetFailedScripts, tearDown   work
}

// transition is the work of one phase, if it has any, and the phase that follows.
type transition struct {
	work work
	next upgradeplan.Phase
}

func phaseTable(do actions) map[upgradeplan.Phase]transition {
	return map[upgradeplan.Phase]transition{
		upgradeplan.Initializing:       {do.initialize, upgradeplan.Initialized},
		upgradeplan.Initialized:        {do.createInertUpgrade, upgradeplan.ISODownloading},
		upgradeplan.ISODownloading:     {do.downloadISO, upgradeplan.ISODownloaded},
		upgradeplan.ISODownloaded:      {nil, upgradeplan.RepoCreating},
		upgradeplan.RepoCreating:       {do.createRepo, upgradeplan.RepoCreated},
		upgradeplan.RepoCreated:        {nil, upgradeplan.MetadataPopulating},
		upgradeplan.MetadataPopulating: {do.populateMetadata, upgradeplan.MetadataPopulated},
		upgradeplan.MetadataPopulated:  {nil, upgradeplan.ImagePreloading},
		upgradeplan.ImagePreloading:    {do.preloadImages, upgradeplan.ImagePreloaded},
		upgradeplan.ImagePreloaded:     {nil, upgradeplan.ClusterUpgrading},
		upgradeplan.ClusterUpgrading:   {do.upgradeCluster, upgradeplan.ClusterUpgraded},
		upgradeplan.ClusterUpgraded:    {nil, upgradeplan.NodeUpgrading},
		upgradeplan.NodeUpgrading:      {do.upgradeNodes, upgradeplan.NodeUpgraded},
		upgradeplan.NodeUpgraded:       {do.awaitLastNode, upgradeplan.CleaningUp},
		upgradeplan.CleaningUp:         {do.cleanUpImages, upgradeplan.CleanedUp},
		upgradeplan.CleanedUp:          {do.tearDown, upgradeplan.Succeeded},
	}
}

// advance decides what the plan needs next, and does it.
func advance(ctx context.Context, state *planstate.State, do actions) error {
	plan := state.Plan
	switch status := plan.Status; {
	case plan.DeletionTimestamp != nil:
		return finalize(ctx, state, do)
	case status.CurrentPhase == "":
		return do.start(ctx)
	case plan.Annotations[upgradeplan.AnnotationResume] != "":
		return resume(ctx, state, do)
	case status.Halted():
		// Teardown would let Rancher restart the remaining nodes without draining them.
		state.Enter(ctx, upgradeplan.Failed)
		if err := do.restoreHooks(ctx); err != nil {
			return err
		}
		return do.endInertUpgrade(ctx)
	case status.CurrentPhase.Terminal():
		return removeFinalizer(ctx, state)
	case status.HasFailed():
		return transition{do.tearDown, upgradeplan.Failed}.run(ctx, state)
	}
	current, known := phaseTable(do)[plan.Status.CurrentPhase]
	if !known {
		return upgradeplan.InvalidPlan.Errorf("the phase %q is unknown; is another upgrade manager running?", plan.Status.CurrentPhase)
	}
	if !state.Checkpoint.Exists() {
		return upgradeplan.InvalidPlan.Errorf("the annotation %s is missing or damaged; create a new plan", planstate.AnnotationCheckpoint)
	}
	if err := do.checkInertUpgrade(ctx); err != nil {
		return err
	}
	return current.run(ctx, state)
}

func (t transition) run(ctx context.Context, state *planstate.State) error {
	if t.work != nil {
		if err := t.work(ctx); err != nil {
			return err
		}
	}
	state.Enter(ctx, t.next)
	return nil
}

// resume takes a halted plan back to NodeUpgrading. The annotation that asked for it is
// removed last, so that a crash repeats the work instead of losing the request.
func resume(ctx context.Context, state *planstate.State, do actions) error {
	if state.Plan.Status.Halted() {
		if err := do.resetFailedScripts(ctx); err != nil {
			return err
		}
		if err := do.createInertUpgrade(ctx); err != nil {
			return err
		}
		// The history must show the failure even if the request came before the phase was Failed.
		state.Enter(ctx, upgradeplan.Failed)
		state.Enter(ctx, upgradeplan.NodeUpgrading)
		if err := state.SaveStatus(ctx); err != nil {
			return err
		}
	}
	delete(state.Plan.Annotations, upgradeplan.AnnotationResume)
	return state.SaveMetadata(ctx)
}

// finalize tears down a plan that is being deleted, and then lets the deletion finish.
func finalize(ctx context.Context, state *planstate.State, do actions) error {
	plan := state.Plan
	if !controllerutil.ContainsFinalizer(plan, upgradeplan.Finalizer) {
		return nil
	}
	// While either finalizer is set, the garbage collector would delete or orphan teardown's own Jobs.
	if slices.Contains(plan.Finalizers, metav1.FinalizerDeleteDependents) || slices.Contains(plan.Finalizers, metav1.FinalizerOrphanDependents) {
		return planstate.WaitFor("teardown: the garbage collector")
	}
	if !plan.Status.CurrentPhase.Terminal() || plan.Status.Halted() {
		if err := do.tearDown(ctx); err != nil {
			return err
		}
	}
	return removeFinalizer(ctx, state)
}

func removeFinalizer(ctx context.Context, state *planstate.State) error {
	controllerutil.RemoveFinalizer(state.Plan, upgradeplan.Finalizer)
	return client.IgnoreNotFound(state.SaveMetadata(ctx))
}
