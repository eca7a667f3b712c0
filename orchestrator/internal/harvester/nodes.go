package harvester

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The labels and annotations that Harvester and Cluster API put on nodes.
const (
	LabelManaged      = "harvesterhci.io/managed"
	LabelWitness      = "node-role.harvesterhci.io/witness"
	AnnotationMachine = "cluster.x-k8s.io/machine"
)

// DefaultImageGCThreshold is the disk use, in percent, above which a kubelet removes unused
// images unless it is configured otherwise.
const DefaultImageGCThreshold = 85

// Nodes is a list of nodes, sorted by name.
type Nodes []corev1.Node

// ListNodes returns all the nodes.
func ListNodes(ctx context.Context, reader client.Reader) (Nodes, error) {
	var list corev1.NodeList
	if err := reader.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	slices.SortFunc(list.Items, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return list.Items, nil
}

// Managed returns the nodes that Harvester manages.
func (n Nodes) Managed() Nodes {
	return slices.DeleteFunc(slices.Clone(n), func(node corev1.Node) bool { return !IsManaged(&node) })
}

// Workers returns the nodes that can run VMs, which is every node that is not a witness.
func (n Nodes) Workers() Nodes {
	return slices.DeleteFunc(slices.Clone(n), func(node corev1.Node) bool { return IsWitness(&node) })
}

// Names returns the nodes' names.
func (n Nodes) Names() []string {
	names := make([]string, len(n))
	for i := range n {
		names[i] = n[i].Name
	}
	return names
}

// IsManaged reports whether Harvester manages the node.
func IsManaged(node *corev1.Node) bool { return node.Labels[LabelManaged] == "true" }

// IsWitness reports whether the node is a witness, which runs etcd and no workloads.
func IsWitness(node *corev1.Node) bool {
	_, witness := node.Labels[LabelWitness]
	return witness
}

// IsReady reports whether the node's kubelet is healthy.
func IsReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
