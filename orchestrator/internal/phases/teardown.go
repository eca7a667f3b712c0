package phases

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobspec"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/record"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/roll"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/settings"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// terminationPatience is how long teardown waits for a pod after its grace period has
// ended. A pod on a dead node never goes away.
const terminationPatience = time.Minute

// Teardown undoes everything that the plan has done, except the upgrade itself. It runs
// after success, after failure and when the plan is deleted.
type Teardown struct {
	Client         client.Client
	Cache          client.Reader
	State          *planstate.State
	Recorder       *record.Recorder
	Nodes          harvester.Nodes
	Build          manifests.Builder
	Runner         jobs.Runner
	Cluster        roll.Cluster
	Settings       settings.Overrides
	ClusterUpgrade ClusterUpgrade
	InertUpgrade   InertUpgrade
}

// Run is the work of the phase CleanedUp, and of a plan that has failed or is being deleted.
func (t Teardown) Run(ctx context.Context) error {
	if !t.State.Plan.Status.Reached(upgradeplan.Initialized) {
		return nil
	}
	for _, undo := range []func(context.Context) error{
		t.InertUpgrade.End, t.stopJobs, t.resetNodes, t.Cluster.RemoveHooks, t.ClusterUpgrade.undoUnfinished, t.deleteObjects,
		t.Settings.Restore, t.InertUpgrade.keepUpdateMethods, t.deleteInertUpgrade,
	} {
		if err := undo(ctx); err != nil {
			return err
		}
	}
	return nil
}

// stopJobs ends the work under way, so that a preload cannot pin an image after resetNodes
// has released the pins.
func (t Teardown) stopJobs(ctx context.Context) error {
	selector := t.selectAllBut(manifests.RestoreVM, jobspec.Teardown)
	var list batchv1.JobList
	if err := t.Cache.List(ctx, &list, selector); err != nil {
		return err
	}
	if slices.ContainsFunc(list.Items, func(job batchv1.Job) bool { return jobs.StateOf(&job) == jobs.Running }) {
		if err := t.deleteJobs(ctx, selector); err != nil {
			return err
		}
	}
	var pods corev1.PodList
	if err := t.Cache.List(ctx, &pods, selector); err != nil {
		return err
	}
	if slices.ContainsFunc(pods.Items, isActiveJobPod) {
		return planstate.WaitFor("teardown: the pods of the plan's Jobs to stop")
	}
	return nil
}

func isActiveJobPod(pod corev1.Pod) bool {
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	abandoned := pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > terminationPatience
	return pod.Labels[manifests.LabelJobType] != "" && !ended && !abandoned
}

// resetNodes releases the pins and removes the plan's files. A node on which that fails is
// named in the status, and does not keep the plan from ending.
func (t Teardown) resetNodes(ctx context.Context) error {
	checkpoint := &t.State.Checkpoint
	if !checkpoint.NodesNeedTeardown {
		return nil
	}
	leftovers := jobspec.Leftovers{StagedArchives: !rke2MayStillUpgrade(t.State.Plan.Status), MultusSkipFile: checkpoint.RollPrepared}
	runs, err := t.Runner.RunBatch(ctx, jobs.Batch{Nodes: t.Nodes.Names(), Build: func(node string) *batchv1.Job {
		return t.Build.Jobs().TeardownJob(node, leftovers)
	}})
	if err != nil {
		return err
	}
	if unfinished := runs.Unfinished(); len(unfinished) > 0 {
		return planstate.WaitFor("teardown: the release of the pins on %s", namelist.Join(unfinished.Nodes()))
	}
	if broken := runs.Broken(); len(broken) > 0 {
		diagnosis, err := t.Runner.Diagnose(ctx, broken[0])
		if err != nil {
			return err
		}
		t.State.Note(ctx, "TeardownIncomplete", fmt.Sprintf("Images may still be pinned on %s; run `isotool preload --unpin` there. %s: %s",
			namelist.Join(broken.Nodes()), broken[0].Node, diagnosis.Message))
	}
	for i := range t.Nodes {
		if err := roll.ClearPendingOS(ctx, t.Client, &t.Nodes[i]); err != nil {
			return err
		}
	}
	checkpoint.NodesNeedTeardown, checkpoint.RollPrepared = false, false
	return t.State.SaveMetadata(ctx)
}

// rke2MayStillUpgrade reports whether Rancher may have been told to install an RKE2 version
// that some node does not run yet. That node needs the staged archives to start it. On a
// single node, it is the script that tells Rancher.
func rke2MayStillUpgrade(status upgradeplan.Status) bool {
	return status.MidRoll() || status.SingleNode != "" && status.Reached(upgradeplan.NodeUpgrading) && !status.Reached(upgradeplan.NodeUpgraded)
}

// deleteObjects deletes what the controller created, except the Jobs that restore VMs. It
// selects by component, because the payload puts the plan's label on its own objects too.
func (t Teardown) deleteObjects(ctx context.Context) error {
	if err := t.deleteJobs(ctx, t.selectAllBut(manifests.RestoreVM)); err != nil {
		return err
	}
	for _, part := range []struct {
		kind      client.Object
		component string
	}{
		{&appsv1.Deployment{}, manifests.ComponentRepo},
		{&corev1.Service{}, manifests.ComponentRepo},
		{&corev1.ConfigMap{}, manifests.ComponentImageCleanup},
		{&corev1.ConfigMap{}, manifests.ComponentISO},
	} {
		if err := t.deleteAll(ctx, part.kind, client.MatchingLabels(t.Build.Labels(part.component))); err != nil {
			return err
		}
	}
	return t.deleteISOImage(ctx)
}

// deleteISOImage goes by the owner, because a user's copy of the image can carry its labels.
func (t Teardown) deleteISOImage(ctx context.Context) error {
	image, err := harvester.Images.Find(ctx, t.Client, t.Build.ISOImageName())
	if err != nil || image == nil || !t.State.Owns(image) {
		return err
	}
	// The manager's role allows deletecollection for this kind, and not delete.
	return t.deleteAll(ctx, harvester.Images.Named(""), client.MatchingFields{"metadata.name": image.Name})
}

// deleteInertUpgrade first waits for the Jobs that restore VMs, because the list of stopped
// VMs is deleted with the Upgrade. In the middle of the roll the Upgrade stays, because
// deleting it makes Harvester remove the drain hooks.
func (t Teardown) deleteInertUpgrade(ctx context.Context) error {
	if t.State.Plan.Status.MidRoll() {
		return nil
	}
	for _, node := range t.Nodes.Names() {
		restore, err := t.Runner.Find(ctx, t.Build.JobName(manifests.RestoreVM, node))
		if err != nil {
			return err
		}
		if t.Runner.ApplyStartDeadline(restore).State == jobs.Running {
			return planstate.WaitFor("the VMs of %s to be started again", node)
		}
	}
	return t.InertUpgrade.delete(ctx)
}

// deleteJobs first saves the logs of the pods that have failed or still run, which go with their Jobs.
func (t Teardown) deleteJobs(ctx context.Context, selector client.MatchingLabelsSelector) error {
	if err := t.Recorder.Flush(ctx, t.State.Plan, selector.Selector); err != nil {
		return err
	}
	return t.deleteAll(ctx, &batchv1.Job{}, selector)
}

func (t Teardown) deleteAll(ctx context.Context, kind client.Object, selector client.DeleteAllOfOption) error {
	return t.Client.DeleteAllOf(ctx, kind, client.InNamespace(harvester.Namespace), selector, client.PropagationPolicy(metav1.DeletePropagationBackground))
}

// selectAllBut selects the plan's objects, except Jobs of the given types and their pods.
func (t Teardown) selectAllBut(spared ...jobspec.Type) client.MatchingLabelsSelector {
	selector := labels.SelectorFromSet(labels.Set{manifests.LabelPlan: t.State.Plan.Name})
	for _, jobType := range spared {
		other, _ := labels.NewRequirement(manifests.LabelJobType, selection.NotEquals, []string{string(jobType)}) // Both are valid constants.
		selector = selector.Add(*other)
	}
	return client.MatchingLabelsSelector{Selector: selector}
}
