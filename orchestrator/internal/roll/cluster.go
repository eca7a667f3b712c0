package roll

import (
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
)

// hookCheckInterval limits how often the Cluster is read, since it is not in the cache.
const hookCheckInterval = 2 * time.Second

var strategyPath = []string{"spec", "rkeConfig", "upgradeStrategy"}

// Cluster writes to Rancher's provisioning Cluster: it starts the roll, and adds and removes
// the drain hooks.
type Cluster struct {
	Client client.Client
	State  *planstate.State
	// HooksChecked is when the hooks were last checked. It outlives a reconcile.
	HooksChecked *time.Time
}

// startRoll raises provisionGeneration exactly once, because each rise restarts every node.
// The new number is first saved in the plan, so a repeated call writes the same number.
func (c Cluster) startRoll(ctx context.Context) error {
	cluster, err := harvester.Clusters.Find(ctx, c.Client, harvester.LocalCluster)
	if err != nil {
		return err
	}
	if cluster == nil {
		return errors.New("the provisioning Cluster fleet-local/local does not exist")
	}
	status, current := &c.State.Plan.Status, cluster.Spec.RKEConfig.ProvisionGeneration
	if status.ProvisionGeneration == nil {
		status.ProvisionGeneration = new(current + 1)
		if err := c.State.SaveStatus(ctx); err != nil {
			return err
		}
	}
	if current >= *status.ProvisionGeneration && hasHooks(cluster) {
		return nil
	}
	return harvester.Clusters.Set(ctx, c.Client, harvester.LocalCluster, harvester.ClusterSpec{
		KubernetesVersion: status.ReleaseMetadata.Kubernetes,
		RKEConfig: harvester.RKEConfig{
			ProvisionGeneration: max(current, *status.ProvisionGeneration),
			UpgradeStrategy:     strategyWithHooks(),
		},
	}, "spec")
}

// RestoreHooks puts back hooks that were removed in the middle of the roll. Harvester removes
// them when any Upgrade is deleted, and our webhook cannot refuse that while the manager is down.
func (c Cluster) RestoreHooks(ctx context.Context) error {
	cluster, err := harvester.Clusters.Find(ctx, c.Client, harvester.LocalCluster)
	if err != nil {
		return err
	}
	if cluster != nil && !hasHooks(cluster) {
		if err := harvester.Clusters.Set(ctx, c.Client, harvester.LocalCluster, strategyWithHooks(), strategyPath...); err != nil {
			return err
		}
		c.State.Events.Warning(ctx, "DrainHooksRestored",
			"The drain hooks were missing from the Cluster fleet-local/local; Rancher may have restarted nodes without draining them")
	}
	*c.HooksChecked = time.Now()
	return nil
}

func (c Cluster) restoreHooksIfDue(ctx context.Context) error {
	if time.Since(*c.HooksChecked) < hookCheckInterval {
		return nil
	}
	return c.RestoreHooks(ctx)
}

// RemoveHooks removes the hooks that the plan added, unless the roll is unfinished.
func (c Cluster) RemoveHooks(ctx context.Context) error {
	if status := c.State.Plan.Status; status.ProvisionGeneration == nil || status.MidRoll() {
		return nil
	}
	return harvester.Clusters.Set(ctx, c.Client, harvester.LocalCluster, nil, strategyPath...)
}

func strategyWithHooks() *harvester.UpgradeStrategy {
	drain := harvester.DrainOptions{
		Enabled: true, Force: true, IgnoreDaemonSets: true, DeleteEmptyDirData: true,
		PreDrainHooks:  []harvester.DrainHook{{Annotation: preDrainHook.answer}},
		PostDrainHooks: []harvester.DrainHook{{Annotation: postDrainHook.answer}},
	}
	return &harvester.UpgradeStrategy{
		ControlPlaneConcurrency: "1", WorkerConcurrency: "1", ControlPlaneDrainOptions: drain, WorkerDrainOptions: drain,
	}
}

func hasHooks(cluster *harvester.Cluster) bool {
	strategy := cluster.Spec.RKEConfig.UpgradeStrategy
	hooked := func(drain harvester.DrainOptions) bool {
		return drain.Enabled && slices.Contains(drain.PreDrainHooks, harvester.DrainHook{Annotation: preDrainHook.answer}) &&
			slices.Contains(drain.PostDrainHooks, harvester.DrainHook{Annotation: postDrainHook.answer})
	}
	return strategy != nil && hooked(strategy.ControlPlaneDrainOptions) && hooked(strategy.WorkerDrainOptions)
}
