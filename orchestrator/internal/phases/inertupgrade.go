package phases

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// InertUpgrade manages an Upgrade that Harvester's own controller ignores. The ISO's scripts
// need that object to read. With any other payload, the methods do nothing.
type InertUpgrade struct {
	Client client.Client
	Cache  client.Reader
	State  *planstate.State
	Build  manifests.Builder
}

// Create is the work of the phase Initialized. The scripts need the Upgrade only later, but
// from now on it makes Harvester refuse a built-in upgrade.
func (u InertUpgrade) Create(ctx context.Context) error {
	if !u.needed() {
		return nil
	}
	existing, err := harvester.Upgrades.Find(ctx, u.Client, u.State.Plan.Name)
	switch {
	case err != nil:
		return err
	case existing != nil && !u.owns(existing):
		return upgradeplan.InvalidPlan.Errorf("a built-in Upgrade is already called %s; give the plan another name", existing.Name)
	case existing != nil:
		return nil
	}
	upgrade, err := harvester.Upgrades.Encode(u.Build.InertUpgrade())
	if err != nil {
		return err
	}
	return kube.CreateIfMissing(ctx, u.Client, upgrade)
}

// Check fails the plan if the scripts still need the Upgrade, and it has been deleted or
// Harvester's own controller has started to act on it.
func (u InertUpgrade) Check(ctx context.Context) error {
	status := u.State.Plan.Status
	if !u.needed() || !status.Reached(upgradeplan.ISODownloading) || status.Reached(upgradeplan.NodeUpgraded) {
		return nil
	}
	upgrade := harvester.Upgrades.Metadata()
	key := client.ObjectKey{Namespace: harvester.Namespace, Name: u.State.Plan.Name}
	err := u.Cache.Get(ctx, key, upgrade)
	if err != nil {
		// The cache may not have seen a new Upgrade yet.
		err = u.Client.Get(ctx, key, upgrade)
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err != nil || upgrade.DeletionTimestamp != nil {
		return upgradeplan.InertUpgradeLost.Errorf("Upgrade %s, which the ISO's scripts read, was deleted", key)
	}
	if _, adopted := upgrade.Labels[harvester.LabelLatestUpgrade]; adopted {
		return upgradeplan.InertUpgradeLost.Errorf("Upgrade %s has gained the label %s, so Harvester's own controller is acting on it; use the toolkit payload with this release",
			key, harvester.LabelLatestUpgrade)
	}
	return nil
}

// delete removes the Upgrade, unless it belongs to someone else.
func (u InertUpgrade) delete(ctx context.Context) error {
	upgrade, err := harvester.Upgrades.Find(ctx, u.Client, u.State.Plan.Name)
	if err != nil || upgrade == nil || !u.owns(upgrade) {
		return err
	}
	return harvester.Upgrades.Delete(ctx, u.Client, upgrade.Name)
}

func (u InertUpgrade) needed() bool { return u.State.Checkpoint.Payload == upgradeplan.PayloadISO }

func (u InertUpgrade) owns(upgrade *harvester.Upgrade) bool {
	return upgrade.Annotations[manifests.AnnotationPlanUID] == string(u.State.Plan.UID)
}
