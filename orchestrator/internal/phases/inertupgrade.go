package phases

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/settings"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// finalizerPatience is how long teardown waits for Harvester to let a deleted Upgrade go.
const finalizerPatience = 2 * time.Minute

// InertUpgrade manages an Upgrade that Harvester's upgrade controller ignores. While it runs, Harvester
// refuses a built-in upgrade, leaves a node's drain taint in place, and does not take a rebooting node
// for a failed one. The ISO's scripts also read it.
type InertUpgrade struct {
	Client client.Client
	Cache  client.Reader
	State  *planstate.State
	Nodes  harvester.Nodes
	Build  manifests.Builder
	// RepairRoll undoes what Harvester may have done to the node roll while no Upgrade was running.
	RepairRoll func(context.Context) error
}

// Create makes sure that the Upgrade exists and counts as running. It is the work of the phase
// Initialized, and part of a resume.
func (u InertUpgrade) Create(ctx context.Context) error {
	upgrade, err := u.find(ctx, u.Client)
	if err != nil || isRunning(upgrade) {
		return err
	}
	if err := u.RepairRoll(ctx); err != nil {
		return err
	}
	if upgrade != nil && upgrade.DeletionTimestamp != nil {
		return planstate.WaitFor("Harvester to finish deleting the Upgrade %s, so that it can be created again", upgrade.Name)
	}
	if upgrade != nil {
		return u.setState(ctx, upgrade, harvester.UpgradeRunning)
	}
	name, err := u.chooseName(ctx)
	if err != nil {
		return err
	}
	encoded, err := harvester.Upgrades.Encode(u.Build.InertUpgrade(name))
	if err != nil {
		return err
	}
	return u.Client.Create(ctx, encoded)
}

// chooseName returns the plan's name if the Upgrade can safely have it.
func (u InertUpgrade) chooseName(ctx context.Context) (string, error) {
	plan := u.State.Plan
	rival, err := harvester.Upgrades.Find(ctx, u.Client, plan.Name)
	if err != nil {
		return "", err
	}
	class, err := harvester.StorageClasses.Find(ctx, u.Client, plan.Name)
	switch {
	case err != nil || rival == nil && class == nil:
		return plan.Name, err
	case !u.scriptsReadIt():
		return kube.Name(plan.Name, string(plan.UID)), nil
	case rival != nil:
		return "", upgradeplan.InvalidPlan.Errorf("a built-in Upgrade is already called %s; give the plan another name", plan.Name)
	}
	return "", upgradeplan.InvalidPlan.Errorf("Harvester would delete the StorageClass %s at the end of an upgrade of that name; give the plan another name", plan.Name)
}

// Check keeps the Upgrade running until the nodes are done. It fails the plan if Harvester's own
// controller has started to act on the Upgrade, or if scripts that keep records in it have lost it.
func (u InertUpgrade) Check(ctx context.Context) error {
	if status := u.State.Plan.Status; !status.Reached(upgradeplan.ISODownloading) || status.Reached(upgradeplan.NodeUpgraded) {
		return nil
	}
	upgrade, err := u.find(ctx, u.Cache)
	if err != nil || !isRunning(upgrade) {
		// The cache may not have seen the last change yet.
		if upgrade, err = u.find(ctx, u.Client); err != nil {
			return err
		}
	}
	switch {
	case u.scriptsReadIt() && (upgrade == nil || upgrade.DeletionTimestamp != nil):
		return upgradeplan.InertUpgradeLost.Errorf("Upgrade %s/%s, which the ISO's scripts read, was deleted", harvester.Namespace, u.State.Plan.Name)
	case upgrade != nil && metav1.HasLabel(*upgrade, harvester.LabelLatestUpgrade):
		return upgradeplan.InertUpgradeLost.Errorf("Upgrade %s/%s has gained the label %s, so Harvester's own controller is acting on it",
			upgrade.Namespace, upgrade.Name, harvester.LabelLatestUpgrade)
	case isRunning(upgrade):
		return nil
	}
	return u.Create(ctx)
}

// keepUpdateMethods tells Harvester to leave KubeVirt's update methods as they are now when the
// Upgrade is deleted. If the ISO's script has changed them, it has saved the original there already.
func (u InertUpgrade) keepUpdateMethods(ctx context.Context) error {
	upgrade, err := u.find(ctx, u.Client)
	if err != nil || upgrade == nil || metav1.HasAnnotation(*upgrade, harvester.AnnotationUpdateMethods) {
		return err
	}
	methods, err := settings.UpdateMethods(ctx, u.Client)
	if err != nil || methods == "" {
		return err
	}
	return harvester.Upgrades.Set(ctx, u.Client, upgrade.Name, methods, "metadata", "annotations", harvester.AnnotationUpdateMethods)
}

// delete removes the Upgrade, and waits for the teardown that Harvester runs at that.
func (u InertUpgrade) delete(ctx context.Context) error {
	upgrade, err := u.find(ctx, u.Client)
	switch {
	case err != nil || upgrade == nil:
		return err
	case upgrade.DeletionTimestamp == nil:
		if err := harvester.Upgrades.Delete(ctx, u.Client, upgrade.Name); err != nil {
			return err
		}
		return u.delete(ctx)
	case time.Since(upgrade.DeletionTimestamp.Time) < finalizerPatience:
		return planstate.WaitFor("teardown: Harvester to finish deleting the Upgrade %s", upgrade.Name)
	}
	u.State.Note(ctx, "TeardownIncomplete", fmt.Sprintf("Harvester has not finished deleting the Upgrade %s/%s; see the log of its controller.", upgrade.Namespace, upgrade.Name))
	return u.State.SaveMetadata(ctx)
}

// find returns the plan's Upgrade, or nil if it has none.
func (u InertUpgrade) find(ctx context.Context, reader client.Reader) (*metav1.ObjectMeta, error) {
	upgrades := &metav1.PartialObjectMetadataList{}
	upgrades.SetGroupVersionKind(harvester.Upgrades.GVK.GroupVersion().WithKind("UpgradeList"))
	if err := reader.List(ctx, upgrades, client.InNamespace(harvester.Namespace)); err != nil {
		return nil, fmt.Errorf("list Upgrades: %w", err)
	}
	for _, upgrade := range upgrades.Items {
		if upgrade.Annotations[manifests.AnnotationPlanUID] == string(u.State.Plan.UID) {
			return &upgrade.ObjectMeta, nil
		}
	}
	return nil, nil
}

func (u InertUpgrade) setState(ctx context.Context, upgrade *metav1.ObjectMeta, state string) error {
	return harvester.Upgrades.Set(ctx, u.Client, upgrade.Name, state, "metadata", "labels", harvester.LabelUpgradeState)
}

func (u InertUpgrade) scriptsReadIt() bool {
	return u.State.Checkpoint.Payload == upgradeplan.PayloadISO
}

func isRunning(upgrade *metav1.ObjectMeta) bool {
	return upgrade != nil && upgrade.DeletionTimestamp == nil && upgrade.Labels[harvester.LabelUpgradeState] == harvester.UpgradeRunning
}
