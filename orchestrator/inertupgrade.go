package orchestrator

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/workload"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// createInertUpgrade gives the ISO's scripts the Upgrade that they read. It comes this
// early because it also makes Harvester refuse a built-in upgrade.
func (p *pass) createInertUpgrade(ctx context.Context) error {
	if p.ledger.Payload != upgradeplan.PayloadISO {
		return nil
	}
	existing, err := harvester.Upgrades.Find(ctx, p.live, p.plan.Name)
	switch {
	case err != nil:
		return err
	case existing != nil && !p.isInertUpgrade(existing.Annotations):
		return upgradeplan.InvalidPlan.Errorf("a built-in Upgrade is already called %s; give the plan another name", p.plan.Name)
	case existing != nil:
		return nil
	}
	upgrade, err := harvester.Upgrades.Encode(p.build().InertUpgrade())
	if err != nil {
		return err
	}
	return p.create(ctx, upgrade)
}

func (p *pass) isInertUpgrade(annotations map[string]string) bool {
	return annotations[workload.AnnotationPlanUID] == string(p.plan.UID)
}

// guardInertUpgrade fails the plan if the Upgrade goes, or Harvester's own controller
// takes it up, while the scripts still need it.
func (p *pass) guardInertUpgrade(ctx context.Context) error {
	status := p.plan.Status
	if p.ledger.Payload != upgradeplan.PayloadISO || !status.Reached(upgradeplan.ISODownloading) || status.Reached(upgradeplan.NodeUpgraded) {
		return nil
	}
	upgrade := harvester.Upgrades.Metadata()
	key := client.ObjectKey{Namespace: harvester.Namespace, Name: p.plan.Name}
	err := p.cache.Get(ctx, key, upgrade)
	if err != nil {
		err = p.live.Get(ctx, key, upgrade)
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err != nil || upgrade.DeletionTimestamp != nil {
		return upgradeplan.InertUpgradeLost.Errorf("Upgrade %s, which the ISO's scripts read, was deleted", key)
	}
	if _, adopted := upgrade.Labels[harvester.LabelLatestUpgrade]; adopted {
		return upgradeplan.InertUpgradeLost.Errorf("Upgrade %s has gained the label %s, so Harvester's own controller is acting on it; use the toolkit payload with this release",
			key, harvester.LabelLatestUpgrade)
	}
	return nil
}

// deleteInertUpgrade comes last in teardown. The Upgrade owns the list of stopped VMs,
// so it outlives the Jobs that start them again.
func (p *pass) deleteInertUpgrade(ctx context.Context) error {
	if p.ledger.Payload != upgradeplan.PayloadISO || p.plan.Status.MidRoll() {
		return nil
	}
	for _, node := range p.nodes.Names() {
		restore, err := p.findTask(ctx, workload.RestoreVM, node)
		if err != nil {
			return err
		}
		if p.holdToDeadline(restore).state == jobRunning {
			return waitFor("the VMs of %s to be started again", node)
		}
	}
	upgrade, err := harvester.Upgrades.Find(ctx, p.live, p.plan.Name)
	if upgrade == nil || !p.isInertUpgrade(upgrade.Annotations) {
		return err
	}
	return harvester.Upgrades.Delete(ctx, p.live, p.plan.Name)
}
