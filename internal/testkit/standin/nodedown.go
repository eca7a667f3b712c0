//go:build integration || bench || cluster

package standin

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// DrainTaint makes KubeVirt move the VMs off a node.
const DrainTaint = "kubevirt.io/drain"

// NodeDown stands in for Harvester's node_down_controller.go. Unless an Upgrade is running, it
// removes DrainTaint from ready nodes and puts it on unreachable ones. Like the original, it looks
// at a node only when that node changes. It does not wait the original's 15 seconds.
type NodeDown struct {
	Client client.Client
	// seen holds the last resource version of each node that was looked at.
	seen sync.Map
}

// Saw reports whether the stand-in has looked at a node of that name.
func (d *NodeDown) Saw(node string) bool {
	_, saw := d.seen.Load(node)
	return saw
}

// Step looks at the nodes that have changed.
func (d *NodeDown) Step(ctx context.Context) error {
	var nodes corev1.NodeList
	if err := d.Client.List(ctx, &nodes); err != nil {
		return err
	}
	for _, node := range nodes.Items {
		if version, _ := d.seen.Load(node.Name); version == node.ResourceVersion {
			continue
		}
		if err := d.look(ctx, &node); err != nil {
			return err
		}
		d.seen.Store(node.Name, node.ResourceVersion)
	}
	return nil
}

func (d *NodeDown) look(ctx context.Context, node *corev1.Node) error {
	running, err := list(ctx, d.Client, harvesterAPI, "Upgrade", "harvesterhci.io/upgradeState notin (Succeeded, Failed)")
	if err != nil || len(running) > 0 {
		return err
	}
	isReady := func(status corev1.ConditionStatus) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady && c.Status == status })
	}
	switch tainted := HasDrainTaint(*node); {
	case tainted && isReady(corev1.ConditionTrue):
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isDrainTaint)
	case !tainted && isReady(corev1.ConditionUnknown):
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: DrainTaint, Effect: corev1.TaintEffectNoSchedule})
	default:
		return nil
	}
	return d.Client.Update(ctx, node)
}

// HasDrainTaint reports whether the node has DrainTaint.
func HasDrainTaint(node corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isDrainTaint) }

func isDrainTaint(taint corev1.Taint) bool { return taint.Key == DrainTaint }
