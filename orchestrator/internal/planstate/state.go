// Package planstate reads and writes what the controller records about one UpgradePlan:
// its status, its checkpoint annotation and its events.
package planstate

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// State is a plan during one reconcile. Callers change Plan and Checkpoint in memory, and
// the two Save methods write the changes.
type State struct {
	Plan       *upgradeplan.UpgradePlan
	Checkpoint Checkpoint
	Events     Events

	client client.Client
	// stored is the plan as the API server last returned it.
	stored *upgradeplan.UpgradePlan
}

// New takes a plan that has just been read from the API server.
func New(c client.Client, plan *upgradeplan.UpgradePlan) *State {
	return &State{Plan: plan, Checkpoint: ReadCheckpoint(plan), Events: Events{writer: c, plan: plan}, client: c, stored: plan.DeepCopy()}
}

// Owns reports whether this plan created the object. An earlier plan of the same name may
// have left objects that the garbage collector has not removed yet.
func (s *State) Owns(object metav1.Object) bool { return metav1.IsControlledBy(object, s.Plan) }

// SaveMetadata writes the checkpoint and any change to the plan's annotations and
// finalizers. Changes to the status stay in memory.
func (s *State) SaveMetadata(ctx context.Context) error {
	if err := s.Checkpoint.writeTo(s.Plan); err != nil {
		return err
	}
	if equality.Semantic.DeepEqual(s.Plan.ObjectMeta, s.stored.ObjectMeta) {
		return nil
	}
	// The patch goes through a copy, because the answer would overwrite the unsaved status.
	patched := s.stored.DeepCopy()
	patched.ObjectMeta = *s.Plan.ObjectMeta.DeepCopy()
	if err := s.client.Patch(ctx, patched, client.MergeFromWithOptions(s.stored, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	s.stored = patched
	s.Plan.ObjectMeta = *patched.ObjectMeta.DeepCopy()
	return nil
}

// SaveStatus writes the status if it has changed. Conclude does so at the end of every
// reconcile, so call this only to record an intent before acting on it.
func (s *State) SaveStatus(ctx context.Context) error {
	if equality.Semantic.DeepEqual(s.Plan.Status, s.stored.Status) {
		return nil
	}
	if err := s.client.Status().Update(ctx, s.Plan); err != nil {
		return err
	}
	s.stored = s.Plan.DeepCopy()
	return nil
}
