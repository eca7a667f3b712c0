package orchestrator

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/admission"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/inuse"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/workload"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// cleanUpImages removes the previous release's images, one node at a time. A node that
// fails does not stop the others.
func (p *pass) cleanUpImages(ctx context.Context) error {
	if err := p.storeKeepList(ctx); err != nil {
		return err
	}
	if cause := p.ledger.CleanupSkipped; cause != "" {
		p.note(ctx, "ImageCleanupSkipped", "Image cleanup was skipped: "+cause)
		return p.saveMetadata(ctx)
	}
	status := &p.plan.Status
	remaining := slices.DeleteFunc(p.nodes.Names(), func(node string) bool { return !status.NodeState(node).Before(upgradeplan.NodeImageCleaned) })
	all, err := p.runOnNodes(ctx, fanOut{jobType: workload.Cleanup, nodes: remaining, concurrency: 1, build: p.build().CleanupJob})
	if err != nil {
		return err
	}
	p.refreshProgress(ctx, all)
	for _, t := range all {
		switch t.state {
		case jobQueued:
		case jobRunning:
			p.setNode(t.node, upgradeplan.NodeImageCleaning, "", p.describe(t, "cleanup"))
		case jobComplete:
			p.setNode(t.node, upgradeplan.NodeImageCleaned, "", t.summary())
		case jobFailed, jobStuck:
			d := p.diagnose(ctx, t)
			p.setNode(t.node, upgradeplan.NodeImageCleanFailed, d.reason, d.message)
		}
	}
	if unfinished := all.unfinished(); len(unfinished) > 0 {
		return waitFor("image cleanup on %s", admission.Enumerate(unfinished.nodes()))
	}
	var causes []string
	for _, node := range p.nodes.Names() {
		if result := status.NodeUpgradeStatuses[node]; result.State.Failed() {
			causes = append(causes, fmt.Sprintf("%s: %s", node, result.Message))
		}
	}
	if len(causes) > 0 {
		return upgradeplan.ImageCleanupFailed.Errorf("the cluster is upgraded, but old images remain on %s", strings.Join(causes, "\n"))
	}
	return nil
}

// storeKeepList adds the images that workloads and VMs name to the stored cleanup list.
// It is read only now, when the upgrade has moved the workloads to their new images.
func (p *pass) storeKeepList(ctx context.Context) error {
	if p.ledger.KeepListStored || p.ledger.CleanupSkipped != "" {
		return nil
	}
	stored := p.build().CleanupConfigMap("")
	if err := p.live.Get(ctx, client.ObjectKeyFromObject(stored), stored); err != nil {
		if client.IgnoreNotFound(err) == nil {
			p.ledger.CleanupSkipped = fmt.Sprintf("ConfigMap %s, which held the list, was deleted", stored.Name)
		}
		return client.IgnoreNotFound(err)
	}
	keep, err := inuse.Images(ctx, p.live, p.config.Image, p.ledger.PayloadImage)
	if err != nil {
		return err
	}
	patch := client.MergeFrom(stored.DeepCopy())
	stored.Data = map[string]string{
		workload.CleanupPlanKey: stored.Data[workload.CleanupPlanKey],
		workload.CleanupKeepKey: strings.Join(keep, "\n") + "\n",
	}
	if err := p.live.Patch(ctx, stored, patch); err != nil {
		return err
	}
	p.ledger.KeepListStored = true
	return p.saveMetadata(ctx)
}
