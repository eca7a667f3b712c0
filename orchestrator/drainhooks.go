package orchestrator

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Rancher waits at each hook until this annotation of the machine's Secret echoes its request.
const (
	annotationPreHook  = upgradeplan.Prefix + "pre-hook"
	annotationPostHook = upgradeplan.Prefix + "post-hook"
)

// hook pairs Rancher's request with our answer.
type hook struct{ request, answer string }

var (
	preHook  = hook{harvester.AnnotationPreDrain, annotationPreHook}
	postHook = hook{harvester.AnnotationPostDrain, annotationPostHook}
)

func (h hook) pending(secret metav1.ObjectMeta) bool {
	request := secret.Annotations[h.request]
	return request != "" && request != secret.Annotations[h.answer]
}

// machinePlans returns Rancher's Secret for each machine, by the machine's name.
func (p *pass) machinePlans(ctx context.Context) (map[string]metav1.ObjectMeta, error) {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	err := p.cache.List(ctx, list, client.InNamespace(harvester.FleetNamespace))
	secrets := make(map[string]metav1.ObjectMeta, len(list.Items))
	for _, secret := range list.Items {
		if machine := secret.Labels[harvester.LabelMachineName]; machine != "" {
			secrets[machine] = secret.ObjectMeta
		}
	}
	return secrets, err
}

// answerHooks serves one node at a time, in Rancher's order, until all are done.
func (p *pass) answerHooks(ctx context.Context) error {
	secrets, err := p.machinePlans(ctx)
	if err != nil {
		return err
	}
	secretOf := func(node corev1.Node) metav1.ObjectMeta {
		return secrets[node.Annotations[harvester.AnnotationMachine]]
	}
	remaining := 0
	for _, node := range p.nodes {
		switch p.plan.Status.NodeState(node.Name) {
		case upgradeplan.NodeImagePreloaded:
			remaining++
		case upgradeplan.NodePostDrained:
			if err := p.releaseNode(ctx, &node, secretOf(node)); err != nil {
				return err
			}
		default:
			return p.serveNode(ctx, &node, secretOf(node))
		}
	}
	if remaining == 0 {
		return nil
	}
	next := slices.IndexFunc(p.nodes, func(node corev1.Node) bool {
		return p.plan.Status.NodeState(node.Name) == upgradeplan.NodeImagePreloaded && preHook.pending(secretOf(node))
	})
	if next < 0 {
		return cmp.Or(p.holdSecondDrain(secrets), waitFor("Rancher to pick the next node, with %d of %d left", remaining, len(p.nodes)))
	}
	return p.runScript(ctx, &p.nodes[next], preDrain)
}

// serveNode takes the node that is being upgraded one step further.
func (p *pass) serveNode(ctx context.Context, node *corev1.Node, secret metav1.ObjectMeta) error {
	switch state := p.plan.Status.NodeState(node.Name); {
	case state.Before(upgradeplan.NodePreDrained):
		return p.runScript(ctx, node, preDrain)
	case state == upgradeplan.NodeWaitingReboot:
		return p.awaitReboot(ctx, node, upgradeplan.NodePostDrained)
	case state == upgradeplan.NodePostDraining || postHook.pending(secret):
		return p.runScript(ctx, node, postDrain)
	case secret.Annotations[harvester.AnnotationDrainError] != "":
		return cmp.Or(p.answer(ctx, preHook, secret), waitFor("Rancher to drain %s: %s", node.Name, secret.Annotations[harvester.AnnotationDrainError]))
	}
	return cmp.Or(p.answer(ctx, preHook, secret), waitFor("Rancher to drain %s and upgrade its RKE2", node.Name))
}

// releaseNode lets Rancher uncordon a node that is done.
func (p *pass) releaseNode(ctx context.Context, node *corev1.Node, secret metav1.ObjectMeta) error {
	if err := p.setPendingOS(ctx, node, ""); err != nil {
		return err
	}
	return p.answer(ctx, postHook, secret)
}

// answer echoes a pending request. It insists on the version that it read: an answer
// written after Rancher has cleared the Secret would wave the next upgrade's drain through.
func (p *pass) answer(ctx context.Context, h hook, secret metav1.ObjectMeta) error {
	if !h.pending(secret) {
		return nil
	}
	target := machinePlan()
	target.Namespace, target.Name, target.ResourceVersion = secret.Namespace, secret.Name, secret.ResourceVersion
	return p.annotate(ctx, target, h.answer, secret.Annotations[h.request])
}

// awaitRancher holds the plan until Rancher has finished with the last node.
func (p *pass) awaitRancher(ctx context.Context) error {
	if p.plan.Status.SingleNode != "" {
		return nil
	}
	secrets, err := p.machinePlans(ctx)
	if err != nil {
		return err
	}
	for _, secret := range secrets {
		if secret.Annotations[harvester.AnnotationPostDrain] != "" {
			return cmp.Or(p.answer(ctx, postHook, secret), waitFor("Rancher to uncordon the last node"))
		}
	}
	return p.holdSecondDrain(secrets)
}

// holdSecondDrain explains a request to drain a node that is done, which Rancher makes when
// the Cluster changes during the roll. No script is meant to run twice, and to answer or to
// remove the hooks would restart the node under its VMs.
func (p *pass) holdSecondDrain(secrets map[string]metav1.ObjectMeta) error {
	for _, node := range p.nodes {
		secret := secrets[node.Annotations[harvester.AnnotationMachine]]
		if p.plan.Status.NodeState(node.Name) == upgradeplan.NodePostDrained && preHook.pending(secret) {
			return waitFor("an administrator: Rancher asks to drain %s again; move its VMs, then copy the annotation %s of Secret %s/%s to %s",
				node.Name, preHook.request, secret.Namespace, secret.Name, preHook.answer)
		}
	}
	return nil
}
