package preflight

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
)

func nodeName(node corev1.Node) string { return node.Name }

func (c *checker) nodesReady(context.Context) Check {
	nodes, err := c.nodes()
	if err == nil && len(nodes) == 0 {
		return failed("the cluster has no nodes", "check that this is the right cluster")
	}
	return rule[corev1.Node]{
		noun: "node", name: nodeName,
		atFault: func(node corev1.Node) bool { return !harvester.IsReady(&node) },
		problem: "nodes are not ready", next: "repair or remove them",
	}.apply(nodes, err)
}

func (c *checker) nodesSchedulable(context.Context) Check {
	return rule[corev1.Node]{
		noun: "node", name: nodeName,
		atFault: func(node corev1.Node) bool { return node.Spec.Unschedulable },
		problem: "nodes are cordoned", next: "uncordon them",
	}.apply(c.nodes())
}

func (c *checker) nodesManaged(context.Context) Check {
	return rule[corev1.Node]{
		noun: "node", name: nodeName,
		atFault: func(node corev1.Node) bool { return !harvester.IsManaged(&node) },
		problem: "nodes lack the label " + harvester.LabelManaged + "=true", next: "wait until they have joined, or remove them",
	}.apply(c.nodes())
}

// harvesterCluster fails if Harvester manages none of the nodes.
func (c *checker) harvesterCluster(context.Context) Check {
	nodes, err := c.nodes()
	if err != nil {
		return unreadable(err)
	}
	c.report.ManagedNodes = nodes.Managed().Names()
	if len(c.report.ManagedNodes) == 0 {
		return failed("no node has the label "+harvester.LabelManaged+"=true", "check that this is a Harvester cluster")
	}
	return passed("Harvester manages %d of %d nodes", len(c.report.ManagedNodes), len(nodes))
}
