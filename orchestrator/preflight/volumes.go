package preflight

import (
	"context"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
)

// minNodesForFullReplicas is the number of nodes that Longhorn's default three replicas need.
const minNodesForFullReplicas = 3

func (c *checker) volumesDegraded(context.Context) Check {
	nodes, err := c.nodes()
	if err != nil {
		return unreadable(err)
	}
	if len(nodes) < minNodesForFullReplicas {
		return skipped("degraded volumes are normal on a cluster of fewer than three nodes")
	}
	return rule[harvester.Volume]{
		noun: "volume", name: harvester.Volume.ClaimName,
		atFault: func(volume harvester.Volume) bool { return volume.Status.Robustness == "degraded" },
		problem: "volumes are degraded", next: "wait until Longhorn has rebuilt them",
	}.apply(c.volumes())
}

func (c *checker) singleReplicaAttached(context.Context) Check {
	return c.checkSingleReplicas(isAttached, "volumes in use have a single replica", "add a replica or stop their workloads")
}

func (c *checker) singleReplicaDetached(context.Context) Check {
	if c.options.AllowDetachedSingleReplica {
		return skipped("the risk to detached volumes with a single replica was accepted")
	}
	isDetached := func(volume harvester.Volume) bool { return !isAttached(volume) }
	return c.checkSingleReplicas(isDetached, "detached volumes have a single replica", "add a replica")
}

// checkSingleReplicas fails if any of the selected volumes has only one replica.
func (c *checker) checkSingleReplicas(selected func(harvester.Volume) bool, problem, next string) Check {
	nodes, err := c.nodes()
	if err != nil {
		return unreadable(err)
	}
	if len(nodes) == 1 {
		return skipped("a cluster of one node has no place for a second replica")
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
