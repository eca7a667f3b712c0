package admission

import (
	"context"
	"maps"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// oldestForToolkit is the first release that the toolkit's scripts can upgrade.
const oldestForToolkit = "v1.7.1"

// Findings is what the checks learned about a cluster that passed them.
type Findings struct {
	Version string
	// SingleNode is the node's name when there is exactly one.
	SingleNode string
	// Thresholds holds the nodes' image collection thresholds that differ from the default.
	Thresholds map[string]int
	// Warnings has a sentence for each node that is short of disk space.
	Warnings []string
}

// Inspect runs the checks of the Initialize phase, and changes nothing. The first check that
// fails or cannot run decides the error: an *upgradeplan.Failure if the plan must not start, and
// any other error if the cluster could not be read and a later try may succeed.
func Inspect(ctx context.Context, cluster preflight.Cluster, plan *upgradeplan.UpgradePlan, options upgradeplan.Options) (Findings, error) {
	required := preflight.Options{MinCertDays: options.MinCertDays, SkipDisk: options.SkipDiskCheck}
	if options.Payload == upgradeplan.PayloadToolkit && !plan.Spec.Forced() {
		required.MinVersion = oldestForToolkit
	}
	report := preflight.Run(ctx, cluster, required, preflight.Prerequisites)
	findings := Findings{Version: report.Version, Thresholds: report.ImageGCThresholds}
	for _, check := range report.Checks {
		switch {
		case check.Err != nil:
			return Findings{}, check.Err
		case check.Result == preflight.Fail:
			return Findings{}, planFailure(check, report.Version)
		case check.Result == preflight.Warn:
			findings.Warnings = append(findings.Warnings, check.Details...)
		}
	}
	if len(report.ManagedNodes) == 1 {
		findings.SingleNode = report.ManagedNodes[0]
	}
	maps.DeleteFunc(findings.Thresholds, func(_ string, percent int) bool { return percent == harvester.DefaultImageGCThreshold })
	return findings, nil
}

// planFailure gives a failed check the reason under which the plan reports it.
func planFailure(check preflight.Check, clusterVersion string) error {
	switch check.ID {
	case "version":
		return upgradeplan.NotEligible.Errorf("the cluster runs %s, and the toolkit payload needs %s or later; use Harvester's built-in upgrade to get there",
			clusterVersion, oldestForToolkit)
	case "certificates":
		return upgradeplan.CertificatesExpiring.Errorf("%s", check)
	}
	return upgradeplan.InvalidPlan.Errorf("%s", check)
}
