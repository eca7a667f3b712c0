package health

import (
	"context"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

// minNodesForFullReplicas is the number of nodes that Longhorn's default three replicas need.
const minNodesForFullReplicas = 3

func (c *Checker) volumesDegraded(context.Context) finding.Check {
	nodes, err := c.Nodes()
	if err != nil {
		return finding.Unreadable(err)
	}
	if len(nodes) < minNodesForFullReplicas {
		return finding.Skipped("degraded volumes are normal on a cluster of fewer than three nodes")
	}
	return rule[harvester.Volume]{
		noun: "volume", name: harvester.Volume.ClaimName,
		atFault: func(volume harvester.Volume) bool { return volume.Status.Robustness == "degraded" },
		problem: "volumes are degraded", next: "wait until Longhorn has rebuilt them",
	}.apply(c.volumes())
}

func (c *Checker) singleReplicaAttached(context.Context) finding.Check {
	return c.checkSingleReplicas(isAttached, "volumes in use have a single replica", "add a replica or stop their workloads")
}

func (c *Checker) singleReplicaDetached(context.Context) finding.Check {
	if c.options.AllowDetachedSingleReplica {
		return finding.Skipped("the risk to detached volumes with a single replica was accepted")
	}
	isDetached := func(volume harvester.Volume) bool { return !isAttached(volume) }
	return c.checkSingleReplicas(isDetached, "detached volumes have a single replica", "add a replica")
}

// checkSingleReplicas fails if any of the selected volumes has only one replica.
func (c *Checker) checkSingleReplicas(selected func(harvester.Volume) bool, problem, next string) finding.Check {
	nodes, err := c.Nodes()
	if err != nil {
		return finding.Unreadable(err)
	}
	if len(nodes) == 1 {
		return finding.Skipped("a cluster of one node has no place for a second replica")
	}
	return rule[harvester.Volume]{
		noun: "volume", name: harvester.Volume.ClaimName,
		atFault: func(volume harvester.Volume) bool { return volume.Spec.NumberOfReplicas == 1 && selected(volume) },
		problem: problem, next: next,
	}.apply(c.volumes())
}

// isAttached reports whether the volume is attached, or is about to be.
func isAttached(volume harvester.Volume) bool {
	return slices.Contains([]string{"creating", "attaching", "attached"}, volume.Status.State)
}
