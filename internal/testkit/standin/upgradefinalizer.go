//go:build integration || bench || cluster

package standin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const upgradeFinalizer = "wrangler.cattle.io/harvester-upgrade-controller"

// UpgradeFinalizer stands in for OnRemove in the upgrade_controller.go of Harvester v1.8.2. It puts
// a finalizer on every Upgrade, and runs the built-in teardown when one is deleted.
type UpgradeFinalizer struct{ Client client.Client }

// Step looks at every Upgrade.
func (f UpgradeFinalizer) Step(ctx context.Context) error {
	upgrades, err := list(ctx, f.Client, harvesterAPI, "Upgrade", "")
	for _, upgrade := range upgrades {
		var changed bool
		if upgrade.GetDeletionTimestamp() == nil {
			changed = controllerutil.AddFinalizer(&upgrade, upgradeFinalizer)
		} else if changed = controllerutil.RemoveFinalizer(&upgrade, upgradeFinalizer); changed {
			if err := f.tearDown(ctx, &upgrade); err != nil {
				return err
			}
		}
		if changed {
			err = errors.Join(err, f.Client.Update(ctx, &upgrade))
		}
	}
	return err
}

func (f UpgradeFinalizer) tearDown(ctx context.Context, upgrade *unstructured.Unstructured) error {
	return errors.Join(
		client.IgnoreNotFound(f.Client.Delete(ctx, Object("storage.k8s.io/v1", "StorageClass", "", upgrade.GetName()))),
		f.resetRKEConfig(ctx), f.restoreChart(ctx, upgrade))
}

// resetRKEConfig keeps two fields of rkeConfig. The drain hooks are not among them.
func (f UpgradeFinalizer) resetRKEConfig(ctx context.Context) error {
	cluster := Object("provisioning.cattle.io/v1", "Cluster", FleetNamespace, "local")
	if err := f.Client.Get(ctx, client.ObjectKeyFromObject(cluster), cluster); err != nil {
		return err
	}
	config, _, _ := unstructured.NestedMap(cluster.Object, "spec", "rkeConfig")
	for field := range config {
		if field != "provisionGeneration" && field != "registries" {
			unstructured.RemoveNestedField(cluster.Object, "spec", "rkeConfig", field)
		}
	}
	return f.Client.Update(ctx, cluster)
}

// restoreChart unpauses the chart, and sets KubeVirt's update methods to those that the Upgrade
// has saved. If it has saved none, any list that the chart has becomes LiveMigrate.
func (f UpgradeFinalizer) restoreChart(ctx context.Context, upgrade *unstructured.Unstructured) error {
	chart := Object(chartAPI, "ManagedChart", FleetNamespace, "harvester")
	if err := f.Client.Get(ctx, client.ObjectKeyFromObject(chart), chart); err != nil {
		return client.IgnoreNotFound(err)
	}
	methods := upgrade.GetAnnotations()["harvesterhci.io/kubevirt-workload-update-methods"]
	if _, set, _ := unstructured.NestedFieldNoCopy(chart.Object, "spec", "values", "kubevirt", "spec", "workloadUpdateStrategy", "workloadUpdateMethods"); set {
		methods = cmp.Or(methods, `["LiveMigrate"]`)
	}
	const patch = `{"spec":{"paused":null,"values":{"kubevirt":{"spec":{"workloadUpdateStrategy":{"workloadUpdateMethods":%s}}}}}}`
	return f.Client.Patch(ctx, chart, MergePatch(fmt.Sprintf(patch, cmp.Or(methods, "null"))))
}
