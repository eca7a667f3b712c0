package health

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

// Rancher restarts the nodes through its provisioning Cluster and one Machine for each node.
// The checks in this file make sure that those objects are healthy and match the nodes.

const localClusterKey = harvester.FleetNamespace + "/" + harvester.LocalCluster

// provisioningCluster has no counterpart in validator.go. A plan changes this Cluster to restart the nodes.
func (c *Checker) provisioningCluster(ctx context.Context) finding.Check {
	const name = localClusterKey
	cluster, err := harvester.Clusters.FindStrict(ctx, c.reader, harvester.LocalCluster)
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

// capiCluster follows validator.go:232-239 and check.sh:393-408. Rancher never sets the provisioning
// Cluster back to not ready, so only this phase shows that it is at work on the nodes.
func (c *Checker) capiCluster(context.Context) finding.Check {
	const name = "the Cluster API Cluster " + localClusterKey
	cluster, err := c.localCluster()
	switch {
	case err != nil:
		return finding.Unreadable(err)
	case cluster == nil:
		return finding.Failed(name+" does not exist", "check that this is a Harvester cluster", localClusterKey)
	case cluster.Status.Phase != "Provisioned":
		return finding.Failed(fmt.Sprintf("%s is in phase %q", name, cluster.Status.Phase), "wait until it is Provisioned, or see its conditions", localClusterKey)
	}
	return finding.Passed("%s is provisioned", name)
}

// capiClusterPaused follows check.sh:410-425.
func (c *Checker) capiClusterPaused(context.Context) finding.Check {
	const name = "the Cluster API Cluster " + localClusterKey
	cluster, err := c.localCluster()
	switch {
	case err != nil:
		return finding.Unreadable(err)
	case cluster == nil:
		return finding.Skipped(name + " does not exist")
	case cluster.Spec.Paused:
		return finding.Failed(name+" is paused, so no node would be upgraded", "clear its spec.paused", localClusterKey)
	}
	return finding.Passed("%s is not paused", name)
}

// kubeconfigSecret follows check.sh:721-734. It asks for the Secret's metadata alone, so the
// kubeconfig never leaves the API server.
func (c *Checker) kubeconfigSecret(ctx context.Context) finding.Check {
	const label = "cluster.x-k8s.io/cluster-name"
	key := client.ObjectKey{Namespace: harvester.FleetNamespace, Name: "local-kubeconfig"}
	secret := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
	err := c.reader.Get(ctx, key, secret)
	switch {
	case apierrors.IsNotFound(err):
		return finding.Warned(fmt.Sprintf("the Secret %s does not exist", key), "see in Rancher's log why it has not created it", key.String())
	case err != nil:
		return finding.Unreadable(fmt.Errorf("read the Secret %s: %w", key, err))
	case secret.Labels[label] != harvester.LocalCluster:
		return finding.Failed(fmt.Sprintf("the Secret %s lacks the label without which an upgrade stalls", key),
			fmt.Sprintf("run kubectl label --overwrite -n %s secret %s %s=%s", key.Namespace, key.Name, label, harvester.LocalCluster), key.String())
	}
	return finding.Passed("the Secret %s has the label %s", key, label)
}

// machinesRunning follows validator.go:459-472 and check.sh:447-472.
func (c *Checker) machinesRunning(context.Context) finding.Check {
	return c.checkMachines("each is running", "Machines are not running", func(machine harvester.Machine) bool { return machine.Status.Phase != "Running" })
}

// machinesHaveNodes follows validator.go:499-502.
func (c *Checker) machinesHaveNodes(context.Context) finding.Check {
	return c.checkMachines("each has a node", "Machines have no node", func(machine harvester.Machine) bool { return machine.Status.NodeRef.Name == "" })
}

func (c *Checker) checkMachines(good, problem string, atFault func(harvester.Machine) bool) finding.Check {
	machines, err := c.machines()
	if err == nil && len(machines) == 0 {
		return finding.Skipped("the cluster has no Machines")
	}
	return rule[harvester.Machine]{
		noun: "Machine", name: harvester.Machine.Key, atFault: atFault,
		good: good, problem: problem, next: "repair or remove them",
	}.apply(machines, err)
}

// machineCount follows validator.go:493-495 and check.sh:432-445.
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

// nodesHaveMachines follows validator.go:516-533.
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
		good:    "each is paired with a Machine",
		problem: "nodes are not paired with a Machine",
		next:    "their annotation " + harvester.AnnotationMachine + " must name the Machine that refers to them",
	}.apply(c.Nodes())
}

// drainRequests has no counterpart in validator.go. Rancher's machinedrain.go keeps a request until the
// hook that it names has answered, and takes an old answer for that of the next drain.
func (c *Checker) drainRequests(ctx context.Context) finding.Check {
	return rule[metav1.PartialObjectMetadata]{
		noun: "machine-plan Secret", name: func(secret metav1.PartialObjectMetadata) string { return secret.Namespace + "/" + secret.Name },
		atFault: func(secret metav1.PartialObjectMetadata) bool { return len(drainAnnotations(secret)) > 0 },
		why: func(secret metav1.PartialObjectMetadata) string {
			return "has " + strings.Join(drainAnnotations(secret), ", ")
		},
		good:    "none is in the middle of a drain",
		problem: "an upgrade has left the drain of a node unfinished",
		next: "if no upgrade is running, move the node's VMs, then copy the value of " + harvester.AnnotationPreDrain + " or " + harvester.AnnotationPostDrain +
			" into the hook annotation that it names; remove a hook annotation that has no request",
	}.apply(harvester.ReadMachinePlans(ctx, c.reader))
}

// drainAnnotations returns the Secret's requests, and the answers of Harvester's hooks and of ours.
func drainAnnotations(secret metav1.PartialObjectMetadata) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(secret.Annotations)), func(key string) bool {
		request := key == harvester.AnnotationDrain || key == harvester.AnnotationPreDrain || key == harvester.AnnotationPostDrain
		answer := strings.HasSuffix(key, "harvesterhci.io/pre-hook") || strings.HasSuffix(key, "harvesterhci.io/post-hook")
		return !request && !answer || secret.Annotations[key] == ""
	})
}
