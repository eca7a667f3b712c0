package roll

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// annotationPendingOS names the operating system that a node is about to reboot into.
const annotationPendingOS = upgradeplan.Prefix + "pendingOSImage"

// awaitReboot waits until the node runs the new operating system and is ready, so that the
// next node's VMs can move onto it. Like run, it returns a Waiting even when it is done.
func (s Scripts) awaitReboot(ctx context.Context, node *corev1.Node, done upgradeplan.NodeState) error {
	want := s.State.Plan.Status.ReleaseMetadata.OS
	if node.Status.NodeInfo.OSImage != want || !harvester.IsReady(node) {
		return planstate.WaitFor("%s to reboot into %s and be ready", node.Name, want)
	}
	if err := s.restoreVMs(ctx, node); err != nil {
		return err
	}
	s.State.SetNode(node.Name, done, "", "")
	return planstate.WaitFor("%s to continue after its reboot", node.Name)
}

// ClearPendingOS removes the annotation that marks a node as waiting for its reboot.
func ClearPendingOS(ctx context.Context, writer client.Writer, node *corev1.Node) error {
	return setPendingOS(ctx, writer, node, "")
}

func setPendingOS(ctx context.Context, writer client.Writer, node *corev1.Node, os string) error {
	if node.Annotations[annotationPendingOS] == os {
		return nil
	}
	return kube.Annotate(ctx, writer, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}, annotationPendingOS, os)
}
