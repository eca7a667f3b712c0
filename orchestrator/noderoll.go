package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/admission"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/workload"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// rollNodes has Rancher drain and restart the nodes, and answers its hooks.
func (p *pass) rollNodes(ctx context.Context) error {
	started := slices.ContainsFunc(p.nodes.Names(), func(node string) bool {
		return upgradeplan.NodeImagePreloaded.Before(p.plan.Status.NodeState(node))
	})
	if !started {
		if err := p.startRoll(ctx); err != nil {
			return err
		}
	} else if time.Since(p.hooksChecked) >= pollInterval {
		if err := p.keepHooks(ctx); err != nil {
			return err
		}
	}
	return p.answerHooks(ctx)
}

// startRoll raises provisionGeneration exactly once, since each rise restarts every node:
// the number is stored in the plan first, and then written as an absolute value.
func (p *pass) startRoll(ctx context.Context) error {
	status := &p.plan.Status
	if status.ProvisionGeneration == nil {
		if err := p.prepareRoll(ctx); err != nil {
			return err
		}
	}
	cluster, err := harvester.Clusters.Find(ctx, p.live, harvester.LocalCluster)
	if cluster == nil {
		return cmp.Or(err, errors.New("the provisioning Cluster fleet-local/local does not exist"))
	}
	current := cluster.Spec.RKEConfig.ProvisionGeneration
	if status.ProvisionGeneration == nil {
		status.ProvisionGeneration = new(current + 1)
		if err := p.save(ctx); err != nil {
			return err
		}
	}
	if current >= *status.ProvisionGeneration && hasOurHooks(cluster) {
		return nil
	}
	return harvester.Clusters.Set(ctx, p.live, harvester.LocalCluster, harvester.ClusterSpec{
		KubernetesVersion: status.ReleaseMetadata.Kubernetes,
		RKEConfig: harvester.RKEConfig{
			ProvisionGeneration: max(current, *status.ProvisionGeneration),
			UpgradeStrategy:     hookedStrategy(),
		},
	}, "spec")
}

func hookedStrategy() *harvester.UpgradeStrategy {
	drain := harvester.DrainOptions{
		Enabled: true, Force: true, IgnoreDaemonSets: true, DeleteEmptyDirData: true,
		PreDrainHooks:  []harvester.DrainHook{{Annotation: annotationPreHook}},
		PostDrainHooks: []harvester.DrainHook{{Annotation: annotationPostHook}},
	}
	return &harvester.UpgradeStrategy{
		ControlPlaneConcurrency: "1", WorkerConcurrency: "1", ControlPlaneDrainOptions: drain, WorkerDrainOptions: drain,
	}
}

// keepHooks puts back hooks that were removed in the middle of the roll, as Harvester does
// when any Upgrade is deleted. The webhook that refuses this lapses while the manager is down.
func (p *pass) keepHooks(ctx context.Context) error {
	cluster, err := harvester.Clusters.Find(ctx, p.live, harvester.LocalCluster)
	if err != nil {
		return err
	}
	if cluster != nil && !hasOurHooks(cluster) {
		if err := harvester.Clusters.Set(ctx, p.live, harvester.LocalCluster, hookedStrategy(), "spec", "rkeConfig", "upgradeStrategy"); err != nil {
			return err
		}
		p.warn(ctx, "DrainHooksRestored", "The drain hooks were missing from the Cluster fleet-local/local; Rancher may have restarted nodes undrained meanwhile")
	}
	p.hooksChecked = time.Now()
	return nil
}

func hasOurHooks(cluster *harvester.Cluster) bool {
	strategy := cluster.Spec.RKEConfig.UpgradeStrategy
	hooked := func(drain harvester.DrainOptions) bool {
		return drain.Enabled && slices.Contains(drain.PreDrainHooks, harvester.DrainHook{Annotation: annotationPreHook}) &&
			slices.Contains(drain.PostDrainHooks, harvester.DrainHook{Annotation: annotationPostHook})
	}
	return strategy != nil && hooked(strategy.ControlPlaneDrainOptions) && hooked(strategy.WorkerDrainOptions)
}

// prepareRoll makes the changes that teardown undoes.
func (p *pass) prepareRoll(ctx context.Context) error {
	if !p.ledger.MultusSkipped {
		if err := p.extendReplenishment(ctx); err != nil {
			return err
		}
		if err := p.disableDescheduler(ctx); err != nil {
			return err
		}
		p.ledger.MultusSkipped = true
		if err := p.saveMetadata(ctx); err != nil {
			return err
		}
	}
	all, err := p.runOnNodes(ctx, fanOut{jobType: workload.SkipMultus, nodes: p.nodes.Names(), build: p.build().SkipMultusJob})
	if err != nil {
		return err
	}
	if broken := all.broken(); len(broken) > 0 {
		return upgradeplan.NodeUpgradeFailed.Errorf("%s: %s", broken[0].node, p.diagnose(ctx, broken[0]).message)
	}
	if unfinished := all.unfinished(); len(unfinished) > 0 {
		return waitFor("the Multus skip file on %s", admission.Enumerate(unfinished.nodes()))
	}
	return nil
}

// removeHooks ends the plan's hold on Rancher, but never in the middle of the roll.
func (p *pass) removeHooks(ctx context.Context) error {
	if status := p.plan.Status; status.ProvisionGeneration == nil || status.MidRoll() {
		return nil
	}
	return harvester.Clusters.Set(ctx, p.live, harvester.LocalCluster, nil, "spec", "rkeConfig", "upgradeStrategy")
}
