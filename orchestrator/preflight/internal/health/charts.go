package health

import (
	"context"
	"fmt"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

// managedCharts follows validator.go:314-332.
func (c *Checker) managedCharts(ctx context.Context) finding.Check {
	return rule[harvester.ManagedChart]{
		noun: "ManagedChart", name: harvester.ManagedChart.Key,
		atFault: func(chart harvester.ManagedChart) bool {
			ready := chart.Status.Conditions.Get("Ready")
			return ready.Type != "" && ready.Status != "True"
		},
		good:    "none says that it is not ready",
		problem: "ManagedCharts are not ready", next: "see their Ready condition",
	}.apply(harvester.ManagedCharts.ListStrict(ctx, c.reader))
}

// addons follows validator.go:334-347.
func (c *Checker) addons(ctx context.Context) finding.Check {
	return rule[harvester.Addon]{
		noun: "Addon", name: harvester.Addon.Key, atFault: harvester.Addon.InTransition,
		good:    "none is in transition",
		problem: "Addons are in transition", next: "wait until they are deployed or disabled",
	}.apply(harvester.Addons.ListStrict(ctx, c.reader))
}

// harvesterBundleKey names the Bundle of Harvester's own chart.
const harvesterBundleKey = harvester.FleetNamespace + "/mcc-harvester"

// bundles follows check.sh:271-291.
func (c *Checker) bundles(context.Context) finding.Check {
	return rule[harvester.Bundle]{
		noun: "Bundle", name: harvester.Bundle.Key,
		atFault: func(bundle harvester.Bundle) bool {
			return bundle.Key() != harvesterBundleKey && bundle.Spec.Helm != nil && bundle.Status.Summary.Ready == 0
		},
		good:    "each that holds a Helm chart is ready",
		problem: "Fleet's Helm Bundles are not ready", next: "see their status.summary",
	}.apply(c.allBundles())
}

// harvesterBundle follows check.sh:293-314.
func (c *Checker) harvesterBundle(context.Context) finding.Check {
	const name = "the Bundle " + harvesterBundleKey
	bundles, err := c.allBundles()
	if err != nil {
		return finding.Unreadable(err)
	}
	i := slices.IndexFunc(bundles, func(bundle harvester.Bundle) bool { return bundle.Key() == harvesterBundleKey })
	if i < 0 {
		return finding.Failed(name+" does not exist", "see the conditions of the ManagedChart harvester", harvesterBundleKey)
	}
	if summary := bundles[i].Status.Summary; summary.Ready != 1 || summary.DesiredReady != 1 {
		return finding.Failed(fmt.Sprintf("%s has %d of %d deployments ready, and must have 1 of 1", name, summary.Ready, summary.DesiredReady),
			"see its status.summary for the resources that are modified or not ready", harvesterBundleKey)
	}
	return finding.Passed("%s is ready", name)
}
