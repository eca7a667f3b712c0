// Package roll upgrades RKE2 and the operating system on the nodes, one node at a time.
//
// Rancher does the draining and restarting. A rise of provisionGeneration in its Cluster
// starts the roll. Rancher then stops before and after each drain, at the drain hooks, until
// we have run the payload's script on that node and answered. Without the hooks it would
// restart nodes while their VMs are running.
package roll

import (
	"context"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Roll is the work of the phase NodeUpgrading.
type Roll struct {
	State       *planstate.State
	Nodes       harvester.Nodes
	Preparation Preparation
	Cluster     Cluster
	Drains      Drains
	Scripts     Scripts
}

// Run advances the roll, and returns nil once every node is upgraded.
func (r Roll) Run(ctx context.Context) error {
	status := &r.State.Plan.Status
	for _, node := range r.Nodes.Names() {
		if status.NodeState(node).Before(upgradeplan.NodeImagePreloaded) {
			r.State.SetNode(node, upgradeplan.NodeImagePreloaded, "", "")
		}
	}
	if status.SingleNode != "" {
		return r.Scripts.upgradeSingleNode(ctx, status.SingleNode)
	}
	if err := r.ensureStarted(ctx); err != nil {
		return err
	}
	return r.Drains.serve(ctx)
}

// Repair undoes what Harvester does to a roll while no Upgrade is running. Call it before one runs again.
func (r Roll) Repair(ctx context.Context) error {
	if !r.State.Plan.Status.MidRoll() {
		return nil
	}
	if err := r.Cluster.RestoreHooks(ctx); err != nil {
		return err
	}
	return r.Scripts.stopPreDrain(ctx)
}

// ensureStarted starts the roll. Once Rancher has picked a node, it only keeps the hooks in place.
func (r Roll) ensureStarted(ctx context.Context) error {
	status := &r.State.Plan.Status
	picked := func(node string) bool { return upgradeplan.NodeImagePreloaded.Before(status.NodeState(node)) }
	if slices.ContainsFunc(r.Nodes.Names(), picked) {
		return r.Cluster.restoreHooksIfDue(ctx)
	}
	if status.ProvisionGeneration == nil {
		if err := r.Preparation.run(ctx); err != nil {
			return err
		}
	}
	return r.Cluster.startRoll(ctx)
}
