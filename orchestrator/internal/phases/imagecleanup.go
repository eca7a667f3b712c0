package phases

import (
	"context"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/inuse"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobspec"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// ImageCleanup removes the previous release's images, one node at a time. A node that fails
// does not stop the others.
type ImageCleanup struct {
	Client   client.Client
	State    *planstate.State
	Nodes    harvester.Nodes
	Build    manifests.Builder
	Runner   jobs.Runner
	Progress *jobs.Progress
}

// Run is the work of the phase CleaningUp.
func (c ImageCleanup) Run(ctx context.Context) error {
	if err := c.storeKeepList(ctx); err != nil {
		return err
	}
	if reason := c.State.Checkpoint.CleanupSkipReason; reason != "" {
		c.State.Note(ctx, "ImageCleanupSkipped", "Image cleanup was skipped: "+reason)
		return c.State.SaveMetadata(ctx)
	}
	if err := c.cleanNodes(ctx); err != nil {
		return err
	}
	var causes []string
	for _, node := range c.Nodes.Names() {
		if result := c.State.Plan.Status.NodeUpgradeStatuses[node]; result.State.Failed() {
			causes = append(causes, fmt.Sprintf("%s: %s", node, result.Message))
		}
	}
	if len(causes) > 0 {
		return upgradeplan.ImageCleanupFailed.Errorf("the cluster is upgraded, but old images remain on %s", strings.Join(causes, "\n"))
	}
	return nil
}

// cleanNodes returns nil once the Job of every node has ended, whether or not it succeeded.
func (c ImageCleanup) cleanNodes(ctx context.Context) error {
	remaining := slices.DeleteFunc(c.Nodes.Names(), func(node string) bool {
		return !c.State.Plan.Status.NodeState(node).Before(upgradeplan.NodeImageCleaned)
	})
	runs, err := c.Runner.RunBatch(ctx, jobs.Batch{Nodes: remaining, Concurrency: 1, Build: func(node string) *batchv1.Job {
		return c.Build.Jobs().CleanupJob(node, c.Build.CleanupConfigMapName())
	}})
	if err != nil {
		return err
	}
	c.Progress.Refresh(ctx, runs)
	for _, run := range runs {
		switch {
		case run.State == jobs.Running:
			c.State.SetNode(run.Node, upgradeplan.NodeImageCleaning, "", c.Progress.Describe(run, "cleanup"))
		case run.State == jobs.Complete:
			c.State.SetNode(run.Node, upgradeplan.NodeImageCleaned, "", run.Summary())
		case run.Broken():
			diagnosis, err := c.Runner.Diagnose(ctx, run)
			if err != nil {
				return err
			}
			c.State.SetNode(run.Node, upgradeplan.NodeImageCleanFailed, diagnosis.Reason, diagnosis.Message)
		}
	}
	if unfinished := runs.Unfinished(); len(unfinished) > 0 {
		return planstate.WaitFor("image cleanup on %s", namelist.Join(unfinished.Nodes()))
	}
	return nil
}

// storeKeepList adds the images that workloads and VMs name to the cleanup ConfigMap. They
// are listed only in this phase, after the upgrade has moved workloads to their new images.
func (c ImageCleanup) storeKeepList(ctx context.Context) error {
	checkpoint := &c.State.Checkpoint
	if checkpoint.KeepListStored || checkpoint.CleanupSkipReason != "" {
		return nil
	}
	name, stored := c.Build.CleanupConfigMapName(), &corev1.ConfigMap{}
	err := c.Client.Get(ctx, client.ObjectKey{Namespace: harvester.Namespace, Name: name}, stored)
	if apierrors.IsNotFound(err) {
		checkpoint.CleanupSkipReason = fmt.Sprintf("ConfigMap %s, which held the list, was deleted", name)
		return nil
	}
	if err != nil {
		return err
	}
	if err := c.upgradeMultus(ctx, stored.Data[jobspec.CleanupPlanKey]); err != nil {
		return err
	}
	keep, err := inuse.Images(ctx, c.Client, c.Build.Image, c.Build.PayloadImage)
	if err != nil {
		return err
	}
	patch := client.MergeFrom(stored.DeepCopy())
	stored.Data = map[string]string{
		jobspec.CleanupPlanKey: stored.Data[jobspec.CleanupPlanKey],
		jobspec.CleanupKeepKey: strings.Join(keep, "\n") + "\n",
	}
	if err := c.Client.Patch(ctx, stored, patch); err != nil {
		return err
	}
	checkpoint.KeepListStored = true
	return c.State.SaveMetadata(ctx)
}
