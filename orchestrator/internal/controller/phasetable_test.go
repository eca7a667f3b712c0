package controller

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/plantest"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// recorder runs the phase table with actions that only note that they were called.
type recorder struct {
	t       *testing.T
	cluster client.Client
	// results holds what an action returns, by its name. The default is nil.
	results map[string]error
}

func newRecorder(t *testing.T, plan *upgradeplan.UpgradePlan) recorder {
	return recorder{t: t, cluster: plantest.Cluster(t, plan), results: map[string]error{}}
}

func inPhase(phase upgradeplan.Phase) *upgradeplan.UpgradePlan {
	return plantest.Plan(upgradeplan.Status{CurrentPhase: phase, Conditions: []metav1.Condition{
		{Type: upgradeplan.ConditionProgressing, Status: metav1.ConditionTrue, Reason: string(phase)},
	}})
}

func halted() *upgradeplan.UpgradePlan {
	plan := inPhase(upgradeplan.NodeUpgrading)
	plan.Status.ProvisionGeneration = new(int64(5))
	plan.Status.Conditions[0].Status, plan.Status.Conditions[0].Reason = metav1.ConditionFalse, string(upgradeplan.Failed)
	return plan
}

// reconcile returns the names of the actions that ran, and the result.
func (r recorder) reconcile() (string, error) {
	var ran []string
	named := func(name string) work {
		return func(context.Context) error {
			ran = append(ran, name)
			return r.results[name]
		}
	}
	state := plantest.Load(r.t, r.cluster)
	err := state.Conclude(r.t.Context(), advance(r.t.Context(), state, actions{
		start: named("start"), initialize: named("initialize"), createInertUpgrade: named("createInertUpgrade"),
		downloadISO: named("downloadISO"), createRepo: named("createRepo"), populateMetadata: named("populateMetadata"),
		preloadImages: named("preloadImages"), upgradeCluster: named("upgradeCluster"), upgradeNodes: named("upgradeNodes"),
		awaitLastNode: named("awaitLastNode"), cleanUpImages: named("cleanUpImages"), checkInertUpgrade: named("check"),
		endInertUpgrade: named("endInertUpgrade"), restoreHooks: named("restoreHooks"), resetFailedScripts: named("resetFailedScripts"), tearDown: named("tearDown"),
	}))
	return strings.Join(ran, " "), err
}

// expect reconciles once, and checks the actions that ran and the phase that was saved.
func (r recorder) expect(actions string, phase upgradeplan.Phase) *upgradeplan.UpgradePlan {
	r.t.Helper()
	ran, _ := r.reconcile()
	plan := plantest.Load(r.t, r.cluster).Plan
	assert.Equal(r.t, actions, ran)
	require.Equal(r.t, phase, plan.Status.CurrentPhase)
	return plan
}

func TestEachPhaseRunsItsWorkAndLeadsToTheNext(t *testing.T) {
	r := newRecorder(t, inPhase(upgradeplan.Initializing))
	r.expect("check initialize", "Initialized")
	r.expect("check createInertUpgrade", "ISODownloading")
	r.expect("check downloadISO", "ISODownloaded")
	r.expect("check", "RepoCreating")
	r.expect("check createRepo", "RepoCreated")
	r.expect("check", "MetadataPopulating")
	r.expect("check populateMetadata", "MetadataPopulated")
	r.expect("check", "ImagePreloading")
	r.expect("check preloadImages", "ImagePreloaded")
	r.expect("check", "ClusterUpgrading")
	r.expect("check upgradeCluster", "ClusterUpgraded")
	r.expect("check", "NodeUpgrading")
	r.expect("check upgradeNodes", "NodeUpgraded")
	r.expect("check awaitLastNode", "CleaningUp")
	r.expect("check cleanUpImages", "CleanedUp")
	assert.NotEmpty(t, r.expect("check tearDown", "Succeeded").Finalizers)
	assert.Empty(t, r.expect("", "Succeeded").Finalizers)
}

func TestANewPlanIsOnlyStarted(t *testing.T) {
	newRecorder(t, plantest.Plan(upgradeplan.Status{})).expect("start", "")
}

func TestWaitingAndErrorsKeepThePhase(t *testing.T) {
	r := newRecorder(t, inPhase(upgradeplan.RepoCreating))
	r.results["createRepo"] = errors.New("connection refused")
	summary := r.expect("check createRepo", "RepoCreating").Summarize(metav1.Now().Time)
	assert.Equal(t, "connection refused", summary.Retrying)

	r.results["createRepo"] = planstate.WaitFor("the repo")
	summary = r.expect("check createRepo", "RepoCreating").Summarize(metav1.Now().Time)
	assert.Equal(t, "the repo", summary.WaitingFor)
	assert.Empty(t, summary.Retrying)
}

func TestAFailedPlanKeepsItsPhaseUntilTeardownEnds(t *testing.T) {
	r := newRecorder(t, inPhase(upgradeplan.ImagePreloading))
	r.results["preloadImages"] = upgradeplan.InsufficientDisk.Errorf("node1 is full")
	r.results["tearDown"] = planstate.WaitFor("the pins")
	assert.True(t, r.expect("check preloadImages", "ImagePreloading").Status.HasFailed())
	assert.Equal(t, "the pins", r.expect("tearDown", "ImagePreloading").Summarize(metav1.Now().Time).WaitingFor)
	clear(r.results)
	assert.Equal(t, "InsufficientDisk: node1 is full", r.expect("tearDown", "Failed").Status.Detail())
}

func TestNoWorkRunsOnAPlanThatCannotBeTrusted(t *testing.T) {
	unknown := newRecorder(t, inPhase("Polishing")).expect("", "Polishing")
	assert.Contains(t, unknown.Status.Detail(), `InvalidPlan: the phase "Polishing" is unknown`)

	for _, checkpoint := range []string{"", "{", `{"planUID":"another"}`} {
		plan := inPhase(upgradeplan.ClusterUpgrading)
		plan.Annotations[planstate.AnnotationCheckpoint] = checkpoint
		assert.Contains(t, newRecorder(t, plan).expect("", "ClusterUpgrading").Status.Detail(), "ledger is missing or damaged")
	}

	r := newRecorder(t, inPhase(upgradeplan.ClusterUpgrading))
	r.results["check"] = upgradeplan.InertUpgradeLost.Errorf("deleted")
	assert.True(t, r.expect("check", "ClusterUpgrading").Status.HasFailed())
}

func TestAHaltedPlanIsNotTornDownAndCanResume(t *testing.T) {
	r := newRecorder(t, halted())
	r.expect("restoreHooks endInertUpgrade", "Failed")
	plan := r.expect("restoreHooks endInertUpgrade", "Failed")
	assert.NotEmpty(t, plan.Finalizers)

	plan.Annotations[upgradeplan.AnnotationResume] = "true"
	require.NoError(t, r.cluster.Update(t.Context(), plan))
	r.results["resetFailedScripts"] = planstate.WaitFor("the Job to be deleted")
	assert.Contains(t, r.expect("resetFailedScripts", "Failed").Annotations, upgradeplan.AnnotationResume)
	clear(r.results)
	assert.NotContains(t, r.expect("resetFailedScripts createInertUpgrade", "NodeUpgrading").Annotations, upgradeplan.AnnotationResume)
	r.expect("check upgradeNodes", "NodeUpgraded")
}

func TestResumeDoesNothingToAPlanThatIsNotHalted(t *testing.T) {
	plan := inPhase(upgradeplan.ImagePreloading)
	plan.Annotations[upgradeplan.AnnotationResume] = "true"
	assert.NotContains(t, newRecorder(t, plan).expect("", "ImagePreloading").Annotations, upgradeplan.AnnotationResume)
}

func TestDeletion(t *testing.T) {
	foreground, haltedAndFailed := inPhase(upgradeplan.ImagePreloading), halted()
	foreground.Finalizers = append(foreground.Finalizers, metav1.FinalizerDeleteDependents)
	haltedAndFailed.Status.CurrentPhase = upgradeplan.Failed
	for name, c := range map[string]struct {
		plan     *upgradeplan.UpgradePlan
		teardown error
		actions  string
		stays    bool
	}{
		"running":           {plan: inPhase(upgradeplan.ImagePreloading), actions: "tearDown"},
		"halted":            {plan: haltedAndFailed, actions: "tearDown"},
		"already torn down": {plan: inPhase(upgradeplan.Succeeded)},
		"teardown waits":    {plan: inPhase(upgradeplan.ImagePreloading), teardown: planstate.WaitFor("pods"), actions: "tearDown", stays: true},
		"in the foreground": {plan: foreground, stays: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRecorder(t, c.plan)
			r.results["tearDown"] = c.teardown
			require.NoError(t, r.cluster.Delete(t.Context(), c.plan))
			ran, _ := r.reconcile()
			assert.Equal(t, c.actions, ran)
			var left upgradeplan.UpgradePlan
			require.NoError(t, client.IgnoreNotFound(r.cluster.Get(t.Context(), client.ObjectKey{Name: "up"}, &left)))
			assert.Equal(t, c.stays, slices.Contains(left.Finalizers, upgradeplan.Finalizer))
		})
	}
}

func TestANewMessageAloneDoesNotTriggerAReconcile(t *testing.T) {
	old := inPhase(upgradeplan.ImagePreloading)
	old.Status.SetNode("node1", upgradeplan.NodeStatus{State: upgradeplan.NodeImagePreloading})
	changed := old.DeepCopy()
	changed.ResourceVersion, changed.Status.Conditions[0].Message = "2", "dial tcp :40123: timeout"
	changed.Status.SetNode("node1", upgradeplan.NodeStatus{State: upgradeplan.NodeImagePreloading, Message: "1 GiB of 6 GiB"})
	assert.False(t, changedApartFromMessages(event.UpdateEvent{ObjectOld: old, ObjectNew: changed}))
	changed.Status.SetNode("node1", upgradeplan.NodeStatus{State: upgradeplan.NodeImagePreloaded})
	assert.True(t, changedApartFromMessages(event.UpdateEvent{ObjectOld: old, ObjectNew: changed}))
}
