package orchestrator

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/workload"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const annotationPendingOS = upgradeplan.Prefix + "pendingOSImage"

// nodeScript is one run of the payload's node script, and the states that it leads to.
type nodeScript struct {
	jobType               workload.JobType
	running, done, failed upgradeplan.NodeState
	pausable              bool
}

var (
	preDrain   = nodeScript{workload.PreDrain, upgradeplan.NodePreDraining, upgradeplan.NodePreDrained, upgradeplan.NodePreDrainFailed, true}
	postDrain  = nodeScript{workload.PostDrain, upgradeplan.NodePostDraining, upgradeplan.NodeWaitingReboot, upgradeplan.NodePostDrainFailed, false}
	singleNode = nodeScript{workload.SingleNode, upgradeplan.NodeSingleUpgrading, upgradeplan.NodeWaitingReboot, upgradeplan.NodeSingleFailed, true}
)

// upgradeNodes upgrades RKE2 and the operating system, one node at a time.
func (p *pass) upgradeNodes(ctx context.Context) error {
	for _, node := range p.nodes.Names() {
		if p.plan.Status.NodeState(node).Before(upgradeplan.NodeImagePreloaded) {
			p.setNode(node, upgradeplan.NodeImagePreloaded, "", "")
		}
	}
	name := p.plan.Status.SingleNode
	if name == "" {
		return p.rollNodes(ctx)
	}
	node := &corev1.Node{}
	if err := p.cache.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		return err
	}
	switch p.plan.Status.NodeState(name) {
	case upgradeplan.NodeSingleUpgraded:
		return p.setPendingOS(ctx, node, "")
	case upgradeplan.NodeWaitingReboot:
		return p.awaitReboot(ctx, node, upgradeplan.NodeSingleUpgraded)
	}
	return p.runScript(ctx, node, singleNode)
}

// runScript never returns nil: what follows from a new state waits until it is stored.
func (p *pass) runScript(ctx context.Context, node *corev1.Node, script nodeScript) error {
	name := node.Name
	job := p.build().NodeUpgradeJob(script.jobType, name)
	// A node that has started is not held again, not even when its Job is retried.
	hold := script.pausable && p.plan.Spec.Pauses(name) && p.plan.Status.NodeState(name).Before(script.running)
	job.Spec.Suspend = &hold
	t, err := p.runJob(ctx, name, job)
	if err != nil {
		return err
	}
	// Only a Job that was created suspended is ever suspended: later it would kill the pod.
	suspended := t.job != nil && t.job.Spec.Suspend != nil && *t.job.Spec.Suspend
	switch {
	case t.job == nil:
		return waitFor("the %s Job of %s", script.jobType, name)
	case t.broken():
		d := p.diagnose(ctx, t)
		p.setNode(name, script.failed, d.reason, d.message)
		return upgradeplan.NodeUpgradeFailed.Errorf("%s: %s", name, d.message)
	case t.state == jobComplete:
		return cmp.Or(p.finishScript(ctx, node, script), waitFor("%s to go on after %s", name, script.jobType))
	case suspended && hold:
		p.setNode(name, upgradeplan.NodeUpgradePaused, upgradeplan.ReasonAdministrativelyPaused, "remove the node from spec.nodeUpgradeOption.pauseNodes to go on")
		return waitFor("the paused node %s to be released", name)
	case suspended:
		if err := p.live.Patch(ctx, &batchv1.Job{ObjectMeta: job.ObjectMeta}, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"suspend":false}}`))); err != nil {
			return err
		}
	}
	p.setNode(name, script.running, "", podTrouble(t.pod))
	return waitFor("the %s Job of %s", script.jobType, name)
}

func (p *pass) finishScript(ctx context.Context, node *corev1.Node, script nodeScript) error {
	if script.done == upgradeplan.NodeWaitingReboot {
		if err := p.setPendingOS(ctx, node, p.plan.Status.ReleaseMetadata.OS); err != nil {
			return err
		}
	}
	p.setNode(node.Name, script.done, "", "")
	return nil
}

// awaitReboot never returns nil either. It asks that the node be ready as well as new, so
// that the next node is not drained onto one that cannot take its VMs.
func (p *pass) awaitReboot(ctx context.Context, node *corev1.Node, done upgradeplan.NodeState) error {
	want := p.plan.Status.ReleaseMetadata.OS
	if node.Status.NodeInfo.OSImage != want || !harvester.IsReady(node) {
		return waitFor("%s to reboot into %s and be ready", node.Name, want)
	}
	if err := p.restoreVMs(ctx, node); err != nil {
		return err
	}
	p.setNode(node.Name, done, "", "")
	return waitFor("%s to go on after its reboot", node.Name)
}

// restoreVMs starts the VMs that the script stopped. The result does not affect the plan.
func (p *pass) restoreVMs(ctx context.Context, node *corev1.Node) error {
	if !p.plan.Spec.RestoresVMs() || harvester.IsWitness(node) {
		return nil
	}
	var stopped corev1.ConfigMap
	err := p.live.Get(ctx, client.ObjectKey{Namespace: harvester.Namespace, Name: workload.Name(p.plan.Name, "restore-vm")}, &stopped)
	if err != nil || strings.TrimSpace(stopped.Data[node.Name]) == "" {
		return client.IgnoreNotFound(err)
	}
	if err := p.create(ctx, p.build().RestoreVMJob(node.Name)); err != nil {
		return err
	}
	p.inform(ctx, "RestoreVMJobDispatched", "Starting the VMs that were stopped on "+node.Name)
	return nil
}

// setPendingOS removes the annotation when os is empty.
func (p *pass) setPendingOS(ctx context.Context, node *corev1.Node, os string) error {
	if node.Annotations[annotationPendingOS] == os {
		return nil
	}
	target := &corev1.Node{}
	target.Name = node.Name
	return p.annotate(ctx, target, annotationPendingOS, os)
}

// annotate sets one annotation, or removes it when the value is empty. If the target has
// a resource version, the object must not have changed since.
func (p *pass) annotate(ctx context.Context, target client.Object, key, value string) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion,omitempty"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = target.GetResourceVersion(), map[string]*string{key: nil}
	if value != "" {
		patch.Metadata.Annotations[key] = &value
	}
	encoded, err := json.Marshal(patch)
	if err == nil {
		err = p.live.Patch(ctx, target, client.RawPatch(types.MergePatchType, encoded))
	}
	if err != nil {
		return fmt.Errorf("annotate %s: %w", target.GetName(), err)
	}
	return nil
}
