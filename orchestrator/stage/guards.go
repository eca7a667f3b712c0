package stage

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// plans reads UpgradePlans in a cluster that may not have their CRD.
var plans = harvester.Kind[upgradeplan.UpgradePlan]{GVK: upgradeplan.GroupVersionKind}

// guard returns a refusal, or an error if it could not read what it needs.
type guard func(context.Context) (refusal, err error)

// check turns either outcome of a guard into an error.
func (g guard) check(ctx context.Context) error {
	refusal, err := g(ctx)
	if err != nil {
		return err
	}
	return refusal
}

// noUpgradeRuns takes a missing CRD to mean that there is no such upgrade. A list that cannot be
// read for any other reason is an error.
func (r *run) noUpgradeRuns(ctx context.Context) (refusal, err error) {
	var running []string
	upgrades, err := harvester.Upgrades.List(ctx, r.runner.Client)
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether an upgrade is running: %w", err)
	}
	for _, upgrade := range upgrades {
		if upgrade.Busy() {
			running = append(running, "Upgrade "+upgrade.Name)
		}
	}
	listed, err := plans.List(ctx, r.runner.Client)
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether an upgrade is running: %w", err)
	}
	for _, plan := range listed {
		// A plan that has no phase yet is about to start.
		if plan.Status.HoldsCluster() || !plan.Status.CurrentPhase.Terminal() {
			running = append(running, "UpgradePlan "+plan.Name)
		}
	}
	if len(running) > 0 {
		return fmt.Errorf("%w: %s; wait until it has ended", ErrUpgradeRunning, namelist.Join(running)), nil
	}
	return nil, nil
}

// checkEligible refuses a release that would only take up room on the nodes.
func (r *run) checkEligible(force bool) error {
	var verdict api.Eligibility
	for _, node := range r.chosen {
		verdict = preload.CheckEligibility(r.release, preload.Cluster{Version: r.report.Running, Architecture: node.Status.NodeInfo.Architecture})
		if verdict.Rule == api.RuleNetInstall || verdict.Rule == api.RuleArchitecture {
			return fmt.Errorf("%w: %s", ErrWrongRelease, verdict.Reason)
		}
	}
	switch {
	case r.report.Running == "":
		r.warn("the cluster has no Setting server-version, so it was not checked that it can upgrade to %s", r.report.Release)
	case verdict.Eligible:
	case force:
		r.warn("Harvester will refuse this upgrade: %s", verdict.Reason)
	default:
		return fmt.Errorf("%w: %s", ErrNotEligible, verdict.Reason)
	}
	return nil
}

func (r *run) clusterRunsRelease() bool {
	return metadata.SameVersion(r.report.Running, r.report.Release)
}

// warnIfReleaseIsRunning keeps a yes about the old ISO from being read as one about the next release.
func (r *run) warnIfReleaseIsRunning() {
	if r.clusterRunsRelease() {
		r.warn("the cluster already runs %s, so this says nothing of an upgrade; for that, serve the next release's ISO", r.report.Release)
	}
}

// nodeRunsRelease looks at the node's OS, which is the last thing that an upgrade changes.
func (r *run) nodeRunsRelease(node *corev1.Node) bool {
	os := r.release.Release["os"]
	return os != "" && node.Status.NodeInfo.OSImage == os
}

// checkUpgraded looks at every node, whatever the scope, because a node that is left on the old
// release can still send its workloads to the others.
func (r *run) checkUpgraded() error {
	switch {
	case r.report.Running == "":
		return fmt.Errorf("%w, or does not tell: it has no Setting server-version", ErrNotUpgraded)
	case !r.clusterRunsRelease():
		return fmt.Errorf("%w: it runs %s; clean up once it runs %s, or use the mirror of %[2]s", ErrNotUpgraded, r.report.Running, r.report.Release)
	}
	var behind []string
	for _, node := range r.all {
		if !r.nodeRunsRelease(&node) {
			behind = append(behind, fmt.Sprintf("%s runs %s", node.Name, node.Status.NodeInfo.OSImage))
		}
	}
	if len(behind) > 0 {
		return fmt.Errorf("%w: %s; clean up once every node runs %s", ErrNotUpgraded, namelist.Join(behind), r.release.Release["os"])
	}
	return nil
}

// checkNotUpgraded also refuses after an upgrade that failed halfway, which has put the release's
// images to use.
func (r *run) checkNotUpgraded() error {
	if r.clusterRunsRelease() {
		return fmt.Errorf("%w: it runs %s", ErrUpgraded, r.report.Running)
	}
	for _, node := range r.all {
		if r.nodeRunsRelease(&node) {
			return fmt.Errorf("%w: %s runs %s", ErrUpgraded, node.Name, node.Status.NodeInfo.OSImage)
		}
	}
	return nil
}
