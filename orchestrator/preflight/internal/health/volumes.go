package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

// minNodesForFullReplicas is the number of nodes that Longhorn's default three replicas need.
const minNodesForFullReplicas = 3

// volumesDegraded follows validator.go:290-312.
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
		good:    "none is degraded",
		problem: "volumes are degraded", next: "wait until Longhorn has rebuilt them",
	}.apply(c.volumes())
}

// singleReplicaAttached follows validator.go:547-564 and 585-609, and check.sh:503-512.
func (c *Checker) singleReplicaAttached(context.Context) finding.Check {
	return c.checkSingleReplicas(isAttached, "none in use has a single replica", "volumes in use have a single replica", "add a replica or stop their workloads")
}

// singleReplicaDetached follows validator.go:566-609 and check.sh:503-512.
func (c *Checker) singleReplicaDetached(context.Context) finding.Check {
	if c.options.AllowDetachedSingleReplica {
		return finding.Skipped("the risk to detached volumes with a single replica was accepted")
	}
	isDetached := func(volume harvester.Volume) bool { return !isAttached(volume) }
	return c.checkSingleReplicas(isDetached, "no detached one has a single replica", "detached volumes have a single replica", "add a replica")
}

// checkSingleReplicas fails if any of the selected volumes has only one replica.
func (c *Checker) checkSingleReplicas(selected func(harvester.Volume) bool, good, problem, next string) finding.Check {
	return c.checkReplication(rule[harvester.Volume]{
		atFault: func(volume harvester.Volume) bool { return volume.Spec.NumberOfReplicas == 1 && selected(volume) },
		good:    good, problem: problem, next: next,
	})
}

// volumesHealthy follows check.sh:475-544. Unlike volumesDegraded, it also finds faulted volumes, and
// looks at clusters of two nodes. There a degraded volume only warns, as Harvester's webhook accepts it.
func (c *Checker) volumesHealthy(context.Context) finding.Check {
	nodes, err := c.Nodes()
	if err != nil {
		return finding.Unreadable(err)
	}
	return c.checkReplication(rule[harvester.Volume]{
		atFault: func(volume harvester.Volume) bool {
			return volume.Spec.NumberOfReplicas != 1 && volume.Status.State != "detached" && volume.Status.Robustness != "healthy"
		},
		why: func(volume harvester.Volume) string { return "is " + cmp.Or(volume.Status.Robustness, "unknown") },
		tolerable: func(volume harvester.Volume) bool {
			return len(nodes) < minNodesForFullReplicas && volume.Status.Robustness == "degraded"
		},
		good:    "none with several replicas is in use and unhealthy",
		problem: "volumes in use are not healthy", next: "see their replicas in Longhorn",
	})
}

// volumeReplicas follows check.sh:518-525. Longhorn does not rate a detached volume, so its replicas are counted.
func (c *Checker) volumeReplicas(ctx context.Context) finding.Check {
	replicas, err := harvester.Replicas.ListStrict(ctx, c.reader)
	if err != nil {
		return finding.Unreadable(err)
	}
	count := map[string]int{}
	for _, replica := range replicas {
		count[replica.Labels[harvester.LabelVolume]]++
	}
	return c.checkReplication(rule[harvester.Volume]{
		atFault: func(volume harvester.Volume) bool {
			wanted := volume.Spec.NumberOfReplicas
			return wanted > 1 && volume.Status.State == "detached" && count[volume.Name] < wanted
		},
		why: func(volume harvester.Volume) string {
			return fmt.Sprintf("has %d of %d replicas", count[volume.Name], volume.Spec.NumberOfReplicas)
		},
		good:    "no detached one lacks a replica",
		problem: "detached volumes lack replicas", next: "attach them until Longhorn has rebuilt them",
	})
}

// checkReplication applies a rule to the volumes, unless the cluster has only one node.
func (c *Checker) checkReplication(r rule[harvester.Volume]) finding.Check {
	nodes, err := c.Nodes()
	if err != nil {
		return finding.Unreadable(err)
	}
	if len(nodes) == 1 {
		return finding.Skipped("a cluster of one node has no place for a second replica")
	}
	r.noun, r.name = "volume", harvester.Volume.ClaimName
	return r.apply(c.volumes())
}

// volumesStale follows check.sh:547-606. One running pod is enough, because a VM that has migrated
// leaves a finished pod in the list.
func (c *Checker) volumesStale(context.Context) finding.Check {
	return rule[harvester.Volume]{
		noun: "volume", name: harvester.Volume.ClaimName,
		atFault: func(volume harvester.Volume) bool {
			running := harvester.VolumeWorkload{PodStatus: "Running"}
			return volume.Status.State == "attached" && !slices.Contains(volume.Status.KubernetesStatus.Workloads, running)
		},
		good:    "none is attached without a running pod",
		problem: "volumes are attached although no running pod uses them", next: "detach them in Longhorn",
	}.apply(c.volumes())
}

// isAttached reports whether the volume is attached, or is about to be.
func isAttached(volume harvester.Volume) bool {
	return slices.Contains([]string{"creating", "attaching", "attached"}, volume.Status.State)
}
