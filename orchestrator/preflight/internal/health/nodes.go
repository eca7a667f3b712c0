package health

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

func nodeName(node corev1.Node) string { return node.Name }

func (c *Checker) nodesReady(context.Context) finding.Check {
	nodes, err := c.Nodes()
	if err == nil && len(nodes) == 0 {
		return finding.Failed("the cluster has no nodes", "check that this is the right cluster")
	}
	return rule[corev1.Node]{
		noun: "node", name: nodeName,
		atFault: func(node corev1.Node) bool { return !harvester.IsReady(&node) },
		problem: "nodes are not ready", next: "repair or remove them",
	}.apply(nodes, err)
}

func (c *Checker) nodesSchedulable(context.Context) finding.Check {
	return rule[corev1.Node]{
		noun: "node", name: nodeName,
		atFault: func(node corev1.Node) bool { return node.Spec.Unschedulable },
		problem: "nodes are cordoned", next: "uncordon them",
	}.apply(c.Nodes())
}

func (c *Checker) nodesManaged(context.Context) finding.Check {
	return rule[corev1.Node]{
		noun: "node", name: nodeName,
		atFault: func(node corev1.Node) bool { return !harvester.IsManaged(&node) },
		problem: "nodes lack the label " + harvester.LabelManaged + "=true", next: "wait until they have joined, or remove them",
	}.apply(c.Nodes())
}

// harvesterCluster fails if Harvester manages none of the nodes.
func (c *Checker) harvesterCluster(context.Context) finding.Check {
	nodes, err := c.Nodes()
	if err != nil {
		return finding.Unreadable(err)
	}
	c.Facts.ManagedNodes = nodes.Managed().Names()
	if len(c.Facts.ManagedNodes) == 0 {
		return finding.Failed("no node has the label "+harvester.LabelManaged+"=true", "check that this is a Harvester cluster")
	}
	return finding.Passed("Harvester manages %d of %d nodes", len(c.Facts.ManagedNodes), len(nodes))
}
