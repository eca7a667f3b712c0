//go:build integration || bench || cluster

package standin

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// LabelVMNode names the node of a VirtualMachineInstance.
const LabelVMNode = "kubevirt.io/nodeName"

// KubeVirt stands in for virt-controller. A VirtualMachine has an instance unless its run strategy is
// Halted, and an instance leaves a node that has DrainTaint if another node suits it. No pod runs.
type KubeVirt struct{ Client client.Client }

// Step starts, stops and moves the instances.
func (k KubeVirt) Step(ctx context.Context) error {
	vms, err := list(ctx, k.Client, "kubevirt.io/v1", "VirtualMachine", "")
	if err != nil || len(vms) == 0 {
		return err
	}
	var nodes corev1.NodeList
	if err := k.Client.List(ctx, &nodes); err != nil {
		return err
	}
	for _, vm := range vms {
		err = errors.Join(err, k.place(ctx, &vm, nodes.Items))
	}
	return err
}

func (k KubeVirt) place(ctx context.Context, vm *unstructured.Unstructured, nodes []corev1.Node) error {
	instance := Object("kubevirt.io/v1", "VirtualMachineInstance", vm.GetNamespace(), vm.GetName())
	if Text(vm, "spec", "runStrategy") == "Halted" {
		return client.IgnoreNotFound(k.Client.Delete(ctx, instance))
	}
	if err := k.Client.Get(ctx, client.ObjectKeyFromObject(instance), instance); client.IgnoreNotFound(err) != nil {
		return err
	}
	if slices.ContainsFunc(nodes, func(node corev1.Node) bool {
		return node.Name == instance.GetLabels()[LabelVMNode] && !HasDrainTaint(node)
	}) {
		return nil
	}
	selector, _, _ := unstructured.NestedStringMap(vm.Object, "spec", "template", "spec", "nodeSelector")
	for _, node := range nodes {
		if node.Spec.Unschedulable || HasDrainTaint(node) || !labels.SelectorFromSet(selector).Matches(labels.Set(node.Labels)) {
			continue
		}
		placed := Object("kubevirt.io/v1", "VirtualMachineInstance", vm.GetNamespace(), vm.GetName())
		placed.SetLabels(map[string]string{LabelVMNode: node.Name})
		placed.Object["spec"], _, _ = unstructured.NestedMap(vm.Object, "spec", "template", "spec")
		placed.Object["status"] = map[string]any{"phase": "Running", "nodeName": node.Name}
		return Apply(ctx, k.Client, placed)
	}
	return nil
}
