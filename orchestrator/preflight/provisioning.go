package preflight

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
)

// Rancher restarts the nodes through its provisioning Cluster and one Machine for each node.
// The checks in this file make sure that those objects are healthy and match the nodes.

func (c *checker) provisioningCluster(ctx context.Context) Check {
	const name = harvester.FleetNamespace + "/" + harvester.LocalCluster
	cluster, err := harvester.Clusters.Find(ctx, c.cluster.Reader, harvester.LocalCluster)
	switch {
	case err != nil:
		return unreadable(err)
	case cluster == nil:
		return failed("the provisioning Cluster "+name+" does not exist", "check that this is a Harvester cluster", name)
	case !cluster.Status.Ready:
		return failed("the provisioning Cluster "+name+" is not ready", "see its conditions", name)
	}
	return passed("the provisioning Cluster %s is ready", name)
}

func (c *checker) machinesRunning(context.Context) Check {
	return c.checkMachines("Machines are not running", func(machine harvester.Machine) bool { return machine.Status.Phase != "Running" })
}

func (c *checker) machinesHaveNodes(context.Context) Check {
	return c.checkMachines("Machines have no node", func(machine harvester.Machine) bool { return machine.Status.NodeRef.Name == "" })
}

func (c *checker) checkMachines(problem string, atFault func(harvester.Machine) bool) Check {
	machines, err := c.machines()
	if err == nil && len(machines) == 0 {
		return skipped("the cluster has no Machines")
	}
	return rule[harvester.Machine]{
		noun: "Machine", name: harvester.Machine.Key, atFault: atFault,
		problem: problem, next: "repair or remove them",
	}.apply(machines, err)
}

func (c *checker) machineCount(context.Context) Check {
	nodes, err := c.nodes()
	if err != nil {
		return unreadable(err)
	}
	machines, err := c.machines()
	if err != nil {
		return unreadable(err)
	}
	if len(machines) != len(nodes) {
		return failed(fmt.Sprintf("there are %d nodes but %d Machines", len(nodes), len(machines)),
			"remove each node that has no Machine and each Machine that has no node")
	}
	return passed("there are as many Machines as nodes: %d", len(nodes))
}

func (c *checker) nodesHaveMachines(context.Context) Check {
	machines, err := c.machines()
	if err != nil {
		return unreadable(err)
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
	}.apply(c.nodes())
}
