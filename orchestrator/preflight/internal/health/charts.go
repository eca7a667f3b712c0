package health

import (
	"context"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

func (c *Checker) managedCharts(ctx context.Context) finding.Check {
	return rule[harvester.ManagedChart]{
		noun: "ManagedChart", name: harvester.ManagedChart.Key,
		atFault: func(chart harvester.ManagedChart) bool {
			ready := chart.Status.Conditions.Get("Ready")
			return ready.Type != "" && ready.Status != "True"
		},
		problem: "ManagedCharts are not ready", next: "see their Ready condition",
	}.apply(harvester.ManagedCharts.ListStrict(ctx, c.reader))
}

func (c *Checker) addons(ctx context.Context) finding.Check {
	return rule[harvester.Addon]{
		noun: "Addon", name: harvester.Addon.Key, atFault: harvester.Addon.InTransition,
		problem: "Addons are in transition", next: "wait until they are deployed or disabled",
	}.apply(harvester.Addons.ListStrict(ctx, c.reader))
}
