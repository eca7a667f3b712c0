package orchestrator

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
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/admission"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/workload"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// terminationPatience is how long a pod may outstay its grace period, as on a dead node,
// before teardown goes on without it.
const terminationPatience = time.Minute

// finalize tears down a plan that is being deleted.
func (p *pass) finalize(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.plan, upgradeplan.Finalizer) {
		return nil
	}
	// The garbage collector would take teardown's own Jobs for leftovers.
	if slices.Contains(p.plan.Finalizers, metav1.FinalizerDeleteDependents) || slices.Contains(p.plan.Finalizers, metav1.FinalizerOrphanDependents) {
		return waitFor("teardown: the garbage collector")
	}
	if status := p.plan.Status; !status.CurrentPhase.Terminal() || status.Halted() {
		if err := p.tearDown(ctx); err != nil {
			return err
		}
	}
	return p.dropFinalizer(ctx)
}

func (p *pass) dropFinalizer(ctx context.Context) error {
	controllerutil.RemoveFinalizer(p.plan, upgradeplan.Finalizer)
	return client.IgnoreNotFound(p.saveMetadata(ctx))
}

// tearDown undoes all that the plan has done besides upgrading.
func (p *pass) tearDown(ctx context.Context) error {
	if !p.plan.Status.Reached(upgradeplan.Initialized) {
		return nil
	}
	for _, step := range []func(context.Context) error{
		p.stopJobs, p.tidyNodes, p.removeHooks, p.tidyAfterScript, p.deleteObjects, p.restoreSettings, p.deleteInertUpgrade,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// stopJobs ends the work under way, so that no preload pins an image after its release.
func (p *pass) stopJobs(ctx context.Context) error {
	work := p.selectAllBut(workload.RestoreVM, workload.Teardown)
	var jobs batchv1.JobList
	var pods corev1.PodList
	if err := p.cache.List(ctx, &jobs, work); err != nil {
		return err
	}
	if slices.ContainsFunc(jobs.Items, func(job batchv1.Job) bool {
		return jobCondition(&job, batchv1.JobComplete) == nil && jobCondition(&job, batchv1.JobFailed) == nil
	}) {
		if err := p.deleteAll(ctx, &batchv1.Job{}, work); err != nil {
			return err
		}
	}
	if err := p.cache.List(ctx, &pods, work); err != nil {
		return err
	}
	if slices.ContainsFunc(pods.Items, stillWorks) {
		return waitFor("teardown: the pods of the plan's Jobs to stop")
	}
	return nil
}

func stillWorks(pod corev1.Pod) bool {
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	abandoned := pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > terminationPatience
	return pod.Labels[workload.LabelJobType] != "" && !ended && !abandoned
}

// tidyNodes releases the pins and removes the plan's files. A node on which that fails
// is named in the status, and does not hold up the end.
func (p *pass) tidyNodes(ctx context.Context) error {
	if !p.ledger.NodesTouched {
		return nil
	}
	leftovers := workload.Leftovers{StagedArchives: !rke2MayStillUpgrade(p.plan.Status), MultusSkipFile: p.ledger.MultusSkipped}
	all, err := p.runOnNodes(ctx, fanOut{jobType: workload.Teardown, nodes: p.nodes.Names(), build: func(node string) *batchv1.Job {
		return p.build().TeardownJob(node, leftovers)
	}})
	if err != nil {
		return err
	}
	if unfinished := all.unfinished(); len(unfinished) > 0 {
		return waitFor("teardown: the release of the pins on %s", admission.Enumerate(unfinished.nodes()))
	}
	if broken := all.broken(); len(broken) > 0 {
		p.note(ctx, "TeardownIncomplete", fmt.Sprintf("Images may still be pinned on %s; run `isotool preload --unpin` there. %s: %s",
			admission.Enumerate(broken.nodes()), broken[0].node, p.diagnose(ctx, broken[0]).message))
	}
	for _, node := range p.nodes {
		if err := p.setPendingOS(ctx, &node, ""); err != nil {
			return err
		}
	}
	p.ledger.NodesTouched, p.ledger.MultusSkipped = false, false
	return p.saveMetadata(ctx)
}

// rke2MayStillUpgrade reports that Rancher may have been given a version that a node does
// not run yet, and cannot start without the staged archives. A single node's script sets
// that version itself.
func rke2MayStillUpgrade(status upgradeplan.Status) bool {
	return status.MidRoll() || status.SingleNode != "" && status.Reached(upgradeplan.NodeUpgrading) && !status.Reached(upgradeplan.NodeUpgraded)
}

// deleteObjects spares the Jobs that restore VMs, and what the payload has labelled as the plan's.
func (p *pass) deleteObjects(ctx context.Context) error {
	if err := p.deleteAll(ctx, &batchv1.Job{}, p.selectAllBut(workload.RestoreVM)); err != nil {
		return err
	}
	for _, part := range []struct {
		kind      client.Object
		component string
	}{
		{&appsv1.Deployment{}, workload.ComponentRepo},
		{&corev1.Service{}, workload.ComponentRepo},
		{&corev1.ConfigMap{}, workload.ComponentImageCleanup},
		{&corev1.ConfigMap{}, workload.ComponentISO},
		{harvester.Images.Named(""), workload.ComponentISO},
	} {
		if err := p.deleteAll(ctx, part.kind, client.MatchingLabels(p.build().Labels(part.component))); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) deleteAll(ctx context.Context, kind client.Object, selector client.DeleteAllOfOption) error {
	return p.live.DeleteAllOf(ctx, kind, client.InNamespace(harvester.Namespace), selector, client.PropagationPolicy(metav1.DeletePropagationBackground))
}

func (p *pass) selectAllBut(spared ...workload.JobType) client.MatchingLabelsSelector {
	selector := labels.SelectorFromSet(labels.Set{workload.LabelPlan: p.plan.Name})
	for _, jobType := range spared {
		other, _ := labels.NewRequirement(workload.LabelJobType, selection.NotEquals, []string{string(jobType)}) // Both are valid constants.
		selector = selector.Add(*other)
	}
	return client.MatchingLabelsSelector{Selector: selector}
}
