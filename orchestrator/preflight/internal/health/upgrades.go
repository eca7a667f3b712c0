package health

import (
	"context"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// A plan does not use these two checks. Package admission makes the same test for it, and can
// tell the plan's own objects from a rival's.

var upgradePlans = harvester.Kind[upgradeplan.UpgradePlan]{GVK: upgradeplan.GroupVersionKind}

// upgradeRunning follows validator.go:141-153. It also counts UpgradePlans, whose kind a cluster
// without the manager does not have.
func (c *Checker) upgradeRunning(ctx context.Context) finding.Check {
	const problem, next = "an upgrade has not ended", "wait until it ends, or resume it if it has halted"
	upgrades := rule[harvester.Upgrade]{
		noun: "Upgrade", name: harvester.Upgrade.Key, atFault: harvester.Upgrade.Running, good: "each has ended", problem: problem, next: next,
	}.apply(c.upgrades())
	if upgrades.Result != finding.Pass {
		return upgrades
	}
	plans := rule[upgradeplan.UpgradePlan]{
		noun: "UpgradePlan", name: func(plan upgradeplan.UpgradePlan) string { return "UpgradePlan " + plan.Name },
		atFault: func(plan upgradeplan.UpgradePlan) bool { return plan.Status.HoldsCluster() || plan.Status.Halted() },
		problem: problem, next: next,
	}.apply(upgradePlans.List(ctx, c.reader))
	if plans.Result != finding.Pass {
		return plans
	}
	return upgrades
}

// upgradeCleanup follows validator.go:155-169.
func (c *Checker) upgradeCleanup(context.Context) finding.Check {
	return rule[harvester.Upgrade]{
		noun: "Upgrade", name: harvester.Upgrade.Key, atFault: harvester.Upgrade.CleaningUp,
		good:    "none is still cleaning up",
		problem: "earlier upgrades are still cleaning up", next: "wait until their label " + harvester.LabelUpgradeCleanup + " is no longer Pending",
	}.apply(c.upgrades())
}
