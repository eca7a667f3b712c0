package roll

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Drains follows Rancher from node to node. At each hook it runs the node's script, and then
// lets Rancher continue.
type Drains struct {
	Client  client.Client
	Cache   client.Reader
	State   *planstate.State
	Nodes   harvester.Nodes
	Scripts Scripts
}

// serve advances one node at a time, in Rancher's order, and returns nil when all are done.
func (d Drains) serve(ctx context.Context) error {
	secrets, err := listMachineSecrets(ctx, d.Cache)
	if err != nil {
		return err
	}
	var remaining []*corev1.Node
	for i := range d.Nodes {
		switch node := &d.Nodes[i]; d.State.Plan.Status.NodeState(node.Name) {
		case upgradeplan.NodeImagePreloaded:
			remaining = append(remaining, node)
		case upgradeplan.NodePostDrained:
			if err := d.finishNode(ctx, node, secrets.of(node)); err != nil {
				return err
			}
		default:
			return d.advanceNode(ctx, node, secrets.of(node))
		}
	}
	if len(remaining) == 0 {
		return nil
	}
	for _, node := range remaining {
		if preDrainHook.pending(secrets.of(node)) {
			return d.Scripts.run(ctx, node, preDrain)
		}
	}
	if err := d.waitOnRepeatedDrain(secrets); err != nil {
		return err
	}
	return planstate.WaitFor("Rancher to pick the next node, with %d of %d left", len(remaining), len(d.Nodes))
}

// advanceNode does the next thing for the node that is being upgraded.
func (d Drains) advanceNode(ctx context.Context, node *corev1.Node, secret metav1.ObjectMeta) error {
	switch state := d.State.Plan.Status.NodeState(node.Name); {
	case state.Before(upgradeplan.NodePreDrained):
		return d.Scripts.run(ctx, node, preDrain)
	case state == upgradeplan.NodeWaitingReboot:
		return d.Scripts.awaitReboot(ctx, node, upgradeplan.NodePostDrained)
	case state == upgradeplan.NodePostDraining || postDrainHook.pending(secret):
		return d.Scripts.run(ctx, node, postDrain)
	}
	if err := preDrainHook.release(ctx, d.Client, secret); err != nil {
		return err
	}
	if drainError := secret.Annotations[harvester.AnnotationDrainError]; drainError != "" {
		return planstate.WaitFor("Rancher to drain %s: %s", node.Name, drainError)
	}
	return planstate.WaitFor("Rancher to drain %s and upgrade its RKE2", node.Name)
}

// finishNode lets Rancher uncordon a node that is done.
func (d Drains) finishNode(ctx context.Context, node *corev1.Node, secret metav1.ObjectMeta) error {
	if err := ClearPendingOS(ctx, d.Client, node); err != nil {
		return err
	}
	return postDrainHook.release(ctx, d.Client, secret)
}

// AwaitLastNode waits until Rancher has finished with the last node.
func (d Drains) AwaitLastNode(ctx context.Context) error {
	if d.State.Plan.Status.SingleNode != "" {
		return nil
	}
	secrets, err := listMachineSecrets(ctx, d.Cache)
	if err != nil {
		return err
	}
	for _, secret := range secrets {
		if !postDrainHook.asked(secret) {
			continue
		}
		if err := postDrainHook.release(ctx, d.Client, secret); err != nil {
			return err
		}
		return planstate.WaitFor("Rancher to uncordon the last node")
	}
	return d.waitOnRepeatedDrain(secrets)
}

// waitOnRepeatedDrain waits for an administrator if Rancher asks to drain a node that is
// already upgraded. Rancher does that when its Cluster changes during the roll. The scripts
// are not meant to run twice, and answering without them would restart the node while its
// VMs are running.
func (d Drains) waitOnRepeatedDrain(secrets machineSecrets) error {
	for i := range d.Nodes {
		node := &d.Nodes[i]
		if secret := secrets.of(node); d.State.Plan.Status.NodeState(node.Name) == upgradeplan.NodePostDrained && preDrainHook.pending(secret) {
			return planstate.WaitFor("an administrator: Rancher asks to drain %s again; move its VMs, then copy the annotation %s of Secret %s/%s to %s",
				node.Name, preDrainHook.request, secret.Namespace, secret.Name, preDrainHook.answer)
		}
	}
	return nil
}
