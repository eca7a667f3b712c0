package health

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

// Rancher restarts the nodes through its provisioning Cluster and one Machine for each node.
// The checks in this file make sure that those objects are healthy and match the nodes.

func (c *Checker) provisioningCluster(ctx context.Context) finding.Check {
	const name = harvester.FleetNamespace + "/" + harvester.LocalCluster
	cluster, err := harvester.Clusters.Find(ctx, c.reader, harvester.LocalCluster)
	switch {
	case err != nil:
		return finding.Unreadable(err)
	case cluster == nil:
		return finding.Failed("the provisioning Cluster "+name+" does not exist", "check that this is a Harvester cluster", name)
	case !cluster.Status.Ready:
		return finding.Failed("the provisioning Cluster "+name+" is not ready", "see its conditions", name)
	}
	return finding.Passed("the provisioning Cluster %s is ready", name)
}

func (c *Checker) machinesRunning(context.Context) finding.Check {
	return c.checkMachines("Machines are not running", func(machine harvester.Machine) bool { return machine.Status.Phase != "Running" })
}

func (c *Checker) machinesHaveNodes(context.Context) finding.Check {
	return c.checkMachines("Machines have no node", func(machine harvester.Machine) bool { return machine.Status.NodeRef.Name == "" })
}

func (c *Checker) checkMachines(problem string, atFault func(harvester.Machine) bool) finding.Check {
	machines, err := c.machines()
	if err == nil && len(machines) == 0 {
		return finding.Skipped("the cluster has no Machines")
	}
	return rule[harvester.Machine]{
		noun: "Machine", name: harvester.Machine.Key, atFault: atFault,
		problem: problem, next: "repair or remove them",
	}.apply(machines, err)
}

func (c *Checker) machineCount(context.Context) finding.Check {
	nodes, err := c.Nodes()
	if err != nil {
		return finding.Unreadable(err)
	}
	machines, err := c.machines()
	if err != nil {
		return finding.Unreadable(err)
	}
	if len(machines) != len(nodes) {
		return finding.Failed(fmt.Sprintf("there are %d nodes but %d Machines", len(nodes), len(machines)),
			"remove each node that has no Machine and each Machine that has no node")
	}
	return finding.Passed("there are as many Machines as nodes: %d", len(nodes))
}

func (c *Checker) nodesHaveMachines(context.Context) finding.Check {
	machines, err := c.machines()
	if err != nil {
		return finding.Unreadable(err)
	}
	nodeOfMachine := map[string]string{}
	for _, machine := range machines {
		nodeOfMachine[machine.Name] = machine.Status.NodeRef.Name
	}
	return rule[corev1.Node]{
		noun: "node", name: nodeName,
		atFault: func(node corev1.Node) bool {
			return nodeOfMachine[node.Annotations[harvester.AnnotationMachine]] != node.Name
		},
		problem: "nodes are not paired with a Machine",
		next:    "their annotation " + harvester.AnnotationMachine + " must name the Machine that refers to them",
	}.apply(c.Nodes())
}
