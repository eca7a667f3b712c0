package phases

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// annotationDown is on a node that is down, for the moment in which the Upgrade ends.
const annotationDown = upgradeplan.Prefix + "down-during-upgrade"

// End marks the Upgrade as ended, so that Harvester moves the VMs of failed nodes again.
//
// Harvester looks at a node only when the node changes, and one that has died does not. So such a
// node is annotated first, and the removal of that annotation is the change. In this order a crash
// cannot lose it.
func (u InertUpgrade) End(ctx context.Context) error {
	upgrade, err := u.find(ctx, u.Client)
	if err != nil {
		return err
	}
	if upgrade != nil && upgrade.Labels[harvester.LabelUpgradeState] == harvester.UpgradeRunning {
		if err := u.annotateDownNodes(ctx, u.State.Plan.Name); err != nil {
			return err
		}
		state := harvester.UpgradeFailed
		if u.State.Plan.Status.Reached(upgradeplan.CleanedUp) {
			state = harvester.UpgradeSucceeded
		}
		if err := u.setState(ctx, upgrade, state); err != nil {
			return err
		}
	}
	return u.annotateDownNodes(ctx, "")
}

// annotateDownNodes sets annotationDown, or removes it if the value is empty.
func (u InertUpgrade) annotateDownNodes(ctx context.Context, value string) error {
	for _, node := range u.Nodes {
		if harvester.IsReady(&node) && node.Annotations[annotationDown] == "" {
			continue
		}
		err := kube.Annotate(ctx, u.Client, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}, annotationDown, value)
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
