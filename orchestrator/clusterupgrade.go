package orchestrator

import (
	"context"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// pausedByScript lists the ManagedCharts that the cluster script pauses while it works.
var pausedByScript = []string{"harvester", "harvester-crd", "rancher-monitoring-crd", "rancher-logging-crd"}

// upgradeCluster runs the payload's script for Rancher, Harvester and their charts.
func (p *pass) upgradeCluster(ctx context.Context) error {
	// The ISO's own script makes this change itself.
	if p.ledger.Payload == upgradeplan.PayloadToolkit {
		if err := p.stopWorkloadUpdates(ctx); err != nil {
			return err
		}
	}
	t, err := p.runJob(ctx, "", p.build().ClusterUpgradeJob())
	switch {
	case err != nil:
		return err
	case t.state == jobComplete:
		return nil
	case t.broken():
		return upgradeplan.ClusterUpgradeFailed.Errorf("%s", p.diagnose(ctx, t).message)
	case t.job != nil && t.job.Status.Failed > 0 && t.job.Status.Active == 0:
		if err := p.deleteScriptPlan(ctx); err != nil {
			return err
		}
	}
	return waitFor("%s", p.describe(t, "the cluster upgrade script"))
}

// deleteScriptPlan removes the Plan that the script leaves behind when its pod dies, and
// on which every later attempt would fail.
func (p *pass) deleteScriptPlan(ctx context.Context) error {
	return harvester.SystemPlans.Delete(ctx, p.live, p.plan.Name+"-skip-restart-rancher-system-agent")
}

// tidyAfterScript undoes what a cluster script that did not finish has left in place.
func (p *pass) tidyAfterScript(ctx context.Context) error {
	if status := p.plan.Status; !status.Reached(upgradeplan.ClusterUpgrading) || status.Reached(upgradeplan.ClusterUpgraded) {
		return nil
	}
	for _, chart := range pausedByScript {
		if err := harvester.ManagedCharts.Set(ctx, p.live, chart, false, "spec", "paused"); err != nil {
			return err
		}
	}
	return p.deleteScriptPlan(ctx)
}
