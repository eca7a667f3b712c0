package health

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

func nodeName(node corev1.Node) string { return node.Name }

// nodesReady follows validator.go:397-405 and 489-491, and check.sh:363-371.
func (c *Checker) nodesReady(context.Context) finding.Check {
	nodes, err := c.Nodes()
	if err == nil && len(nodes) == 0 {
		return finding.Failed("the cluster has no nodes", "check that this is the right cluster")
	}
	return rule[corev1.Node]{
		noun: "node", name: nodeName,
		atFault: func(node corev1.Node) bool { return !harvester.IsReady(&node) },
		good:    "each is Ready",
		problem: "nodes are not ready", next: "repair or remove them",
	}.apply(nodes, err)
}

// nodesSchedulable follows validator.go:407-409 and check.sh:325-333.
func (c *Checker) nodesSchedulable(context.Context) finding.Check {
	return rule[corev1.Node]{
		noun: "node", name: nodeName,
		atFault: func(node corev1.Node) bool { return node.Spec.Unschedulable },
		good:    "none is cordoned",
		problem: "nodes are cordoned", next: "uncordon them",
	}.apply(c.Nodes())
}

// nodesManaged follows validator.go:507-514.
func (c *Checker) nodesManaged(context.Context) finding.Check {
	return rule[corev1.Node]{
		noun: "node", name: nodeName,
		atFault: func(node corev1.Node) bool { return !harvester.IsManaged(&node) },
		good:    "Harvester manages each",
		problem: "nodes lack the label " + harvester.LabelManaged + "=true", next: "wait until they have joined, or remove them",
	}.apply(c.Nodes())
}

// harvesterCluster fails if Harvester manages none of the nodes, by the label of validator.go:512.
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

// witnessNodes follows check.sh:335-361.
func (c *Checker) witnessNodes(context.Context) finding.Check {
	nodes, err := c.Nodes()
	witnesses := slices.DeleteFunc(slices.Clone(nodes), func(node corev1.Node) bool { return node.Labels[harvester.LabelWitness] != "true" })
	if names := witnesses.Names(); len(names) > 1 {
		return finding.Failed("the cluster has more than one witness node: "+namelist.Join(names), "remove all but one", names...)
	}
	etcdOnly := corev1.Taint{Key: "node-role.kubernetes.io/etcd", Value: "true", Effect: corev1.TaintEffectNoExecute}
	return rule[corev1.Node]{
		noun: "witness node", name: nodeName,
		atFault: func(node corev1.Node) bool {
			return !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.ToString() == etcdOnly.ToString() })
		},
		good:    "it has its taint",
		problem: "the witness node lacks its taint", next: "add the taint " + etcdOnly.ToString(),
	}.apply(witnesses, err)
}

// nodesInternalIP follows validator.go:421-425. It only warns, because the address is needed only
// by Harvester's disk check, which an Upgrade can turn off.
func (c *Checker) nodesInternalIP(context.Context) finding.Check {
	const annotation = "rke2.io/internal-ip"
	return rule[corev1.Node]{
		noun: "node", name: nodeName, tolerable: always[corev1.Node],
		atFault: func(node corev1.Node) bool { return node.Annotations[annotation] == "" },
		good:    "each has the address that Harvester's disk check needs",
		problem: "Harvester's disk check will refuse nodes that lack the annotation " + annotation,
		next:    "annotate each with its internal IP address, or turn that check off in the Upgrade",
	}.apply(c.Nodes())
}
