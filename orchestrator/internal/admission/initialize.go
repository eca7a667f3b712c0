package admission

import (
	"context"
	"maps"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// oldestCluster is the first release that the toolkit's scripts can upgrade. It is also the first whose
// webhook admits a volume of the class longhorn-static, which a downloaded ISO needs.
const oldestCluster = "v1.7.1"

// whyOldestCluster says why the plan needs oldestCluster, and what to do. It returns "" if the plan does not.
func whyOldestCluster(plan *upgradeplan.UpgradePlan, options upgradeplan.Options) string {
	switch {
	case options.Payload == upgradeplan.PayloadToolkit && !plan.Spec.Forced():
		return "the toolkit payload needs " + oldestCluster + " or later; use Harvester's built-in upgrade to get there"
	case !options.Stream && plan.Spec.ImageName() == "":
		return "Harvester refuses the volume for the ISO before " + oldestCluster + "; stream the ISO, or use Harvester's built-in upgrade to get there"
	}
	return ""
}

// Findings is what the checks learned about a cluster that passed them.
type Findings struct {
	// Checks holds every result. It is also set beside an error.
	Checks  []preflight.Check
	Version string
	// SingleNode is the node's name when there is exactly one.
	SingleNode string
	// Thresholds holds the nodes' image collection thresholds that differ from the default.
	Thresholds map[string]int
	// Warnings has a sentence for each node that is short of disk space, and for a version rule
	// that passed with a reservation.
	Warnings []string
	// Partial holds the checks that saw only some of what they look at, as when an API server is silent.
	Partial []preflight.Check
	// Skipped holds the checks that did not apply or were turned off.
	Skipped []preflight.Check
}

// Inspect runs the checks of the Initialize phase, and changes nothing. The first check that
// fails or cannot run decides the error: an *upgradeplan.Failure if the plan must not start, and
// any other error if the cluster could not be read and a later try may succeed. The release is
// nil if the ISO has not been read yet.
func Inspect(ctx context.Context, cluster preflight.Cluster, plan *upgradeplan.UpgradePlan, options upgradeplan.Options, release *api.Release) (Findings, error) {
	required := preflight.Options{MinCertDays: options.MinCertDays, SkipDisk: options.SkipDiskCheck, Release: release, Force: plan.Spec.Forced()}
	whyOldest := whyOldestCluster(plan, options)
	if whyOldest != "" {
		required.MinVersion = oldestCluster
	}
	report := preflight.Run(ctx, cluster, required, preflight.Prerequisites)
	findings := Findings{Checks: report.Checks, Version: report.Version, Thresholds: report.ImageGCThresholds}
	for _, check := range report.Checks {
		switch {
		case check.Err != nil:
			return findings, check.Err
		case check.Result == preflight.Fail:
			return findings, planFailure(check, report.Version, whyOldest)
		case check.Result == preflight.Warn && len(check.Details) == 0:
			findings.Partial = append(findings.Partial, check)
		case check.Result == preflight.Warn:
			findings.Warnings = append(findings.Warnings, check.Details...)
		case check.Result == preflight.Skipped:
			findings.Skipped = append(findings.Skipped, check)
		}
	}
	if len(report.ManagedNodes) == 1 {
		findings.SingleNode = report.ManagedNodes[0]
	}
	maps.DeleteFunc(findings.Thresholds, func(_ string, percent int) bool { return percent == harvester.DefaultImageGCThreshold })
	return findings, nil
}

// planFailure gives a failed check the reason under which the plan reports it.
func planFailure(check preflight.Check, clusterVersion, whyOldest string) error {
	switch {
	case check.ID == "version" && whyOldest != "" && metadata.CompareVersions(clusterVersion, oldestCluster) < 0:
		return upgradeplan.NotEligible.Errorf("the cluster runs %s, and %s", clusterVersion, whyOldest)
	case check.ID == "version", check.ID == "architecture":
		return upgradeplan.NotEligible.Errorf("%s", check)
	case check.ID == "certificates":
		return upgradeplan.CertificatesExpiring.Errorf("%s", check)
	}
	return upgradeplan.InvalidPlan.Errorf("%s", check)
}
