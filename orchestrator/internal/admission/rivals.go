package admission

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Rivals returns a message for each other plan or built-in Upgrade that keeps the plan from starting.
func Rivals(ctx context.Context, reader client.Reader, plan *upgradeplan.UpgradePlan) ([]string, error) {
	var plans upgradeplan.List
	if err := reader.List(ctx, &plans); err != nil {
		return nil, fmt.Errorf("list UpgradePlans: %w", err)
	}
	var rivals []string
	for _, other := range plans.Items {
		switch {
		case other.Name == plan.Name:
		case other.Status.Halted():
			rivals = append(rivals, fmt.Sprintf("UpgradePlan %s failed in the middle of the node roll; resume it", other.Name))
		case other.Status.HoldsCluster():
			rivals = append(rivals, fmt.Sprintf("UpgradePlan %s is in phase %s; wait until it ends", other.Name, other.Status.CurrentPhase))
		}
	}
	upgrades, err := harvester.Upgrades.List(ctx, reader)
	for _, upgrade := range upgrades {
		owner := types.UID(upgrade.Annotations[manifests.AnnotationPlanUID])
		switch {
		case upgrade.DeletionTimestamp != nil:
			rivals = append(rivals, fmt.Sprintf("the Upgrade %s is being deleted, and Harvester would remove a new plan's drain hooks with it; wait until it is gone", upgrade.Name))
		case owner != "":
			// A plan created this Upgrade. If that plan still exists, the loop above has judged it.
			if !slices.ContainsFunc(plans.Items, func(other upgradeplan.UpgradePlan) bool { return other.UID == owner }) {
				rivals = append(rivals, fmt.Sprintf("Upgrade %s was left by a plan that was given up in the middle of the node roll; deleting it makes Rancher restart the remaining nodes without draining them, so stop their VMs first", upgrade.Name))
			}
		case upgrade.Busy():
			rivals = append(rivals, fmt.Sprintf("the built-in Upgrade %s is running or cleaning up; wait until it ends", upgrade.Name))
		}
	}
	return rivals, err
}
