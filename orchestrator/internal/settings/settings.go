// Package settings changes cluster settings for the length of an upgrade, and restores them.
//
// Each original value is saved in an annotation of the plan before the setting is changed.
// The annotation is removed once the value has been restored.
package settings

import (
	"context"
	"encoding/json"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const (
	annotationReplenishment = upgradeplan.Prefix + "replica-replenishment-wait-interval"
	annotationDescheduler   = upgradeplan.Prefix + "descheduler-was-enabled"
	annotationUpdateMethods = upgradeplan.Prefix + "kubevirt-workload-update-methods"
)

const (
	replenishmentSetting = "replica-replenishment-wait-interval"
	// replenishmentSeconds is longer than a reboot takes.
	replenishmentSeconds = 1800
	deschedulerAddon     = "descheduler"
	harvesterChart       = "harvester"
)

var (
	systemAddons = harvester.Addons.In(metav1.NamespaceSystem)
	// updateMethodsPath is a path in the values of the harvester chart.
	updateMethodsPath = []string{"kubevirt", "spec", "workloadUpdateStrategy", "workloadUpdateMethods"}
)

// setting pairs the annotation that holds an original value with the way to write a value.
type setting struct {
	annotation string
	write      func(ctx context.Context, writer client.Writer, value string) error
}

var (
	updateMethods = setting{annotationUpdateMethods, writeUpdateMethods}
	replenishment = setting{annotationReplenishment, writeReplenishment}
	descheduler   = setting{annotationDescheduler, writeDescheduler}
	all           = []setting{updateMethods, replenishment, descheduler}
)

// Overrides changes and restores the settings for one plan.
type Overrides struct {
	Client client.Client
	State  *planstate.State
}

// StopWorkloadUpdates keeps the KubeVirt upgrade from migrating every VM at once.
func (o Overrides) StopWorkloadUpdates(ctx context.Context) error {
	chart, err := harvester.ManagedCharts.Find(ctx, o.Client, harvesterChart)
	if err != nil || chart == nil {
		return err
	}
	// If the path does not exist, the value is saved as null, and Restore removes it again.
	methods, _, _ := unstructured.NestedFieldNoCopy(chart.Spec.Values, updateMethodsPath...)
	original, err := json.Marshal(methods)
	if err != nil || string(original) == "[]" {
		return err
	}
	return o.override(ctx, updateMethods, string(original), "[]")
}

// ExtendReplenishment makes Longhorn wait for a rebooting node's replicas instead of
// rebuilding them elsewhere.
func (o Overrides) ExtendReplenishment(ctx context.Context) error {
	current, err := harvester.LonghornSettings.Find(ctx, o.Client, replenishmentSetting)
	if err != nil || current == nil {
		return err
	}
	if seconds, _ := strconv.Atoi(current.Value); seconds >= replenishmentSeconds {
		return nil
	}
	return o.override(ctx, replenishment, current.Value, strconv.Itoa(replenishmentSeconds))
}

// DisableDescheduler keeps VMs from being moved onto the node that is about to drain.
func (o Overrides) DisableDescheduler(ctx context.Context) error {
	addon, err := systemAddons.Find(ctx, o.Client, deschedulerAddon)
	if err != nil || addon == nil || !addon.Spec.Enabled {
		return err
	}
	return o.override(ctx, descheduler, "true", "false")
}

// Restore puts back every value that the plan has saved.
func (o Overrides) Restore(ctx context.Context) error {
	for _, setting := range all {
		original, saved := o.State.Plan.Annotations[setting.annotation]
		if !saved {
			continue
		}
		if err := setting.write(ctx, o.Client, original); err != nil {
			return err
		}
		delete(o.State.Plan.Annotations, setting.annotation)
		if err := o.State.SaveMetadata(ctx); err != nil {
			return err
		}
	}
	return nil
}

// ForgetOriginals removes the saved values from the plan in memory, and restores nothing.
func ForgetOriginals(plan *upgradeplan.UpgradePlan) {
	for _, setting := range all {
		delete(plan.Annotations, setting.annotation)
	}
}

// override saves the current value and then writes the new one. A value that was saved
// earlier is kept, because it is the one from before the upgrade.
func (o Overrides) override(ctx context.Context, setting setting, current, value string) error {
	if _, saved := o.State.Plan.Annotations[setting.annotation]; !saved {
		metav1.SetMetaDataAnnotation(&o.State.Plan.ObjectMeta, setting.annotation, current)
		if err := o.State.SaveMetadata(ctx); err != nil {
			return err
		}
	}
	return setting.write(ctx, o.Client, value)
}

func writeUpdateMethods(ctx context.Context, writer client.Writer, methods string) error {
	return harvester.ManagedCharts.Set(ctx, writer, harvesterChart, json.RawMessage(methods), append([]string{"spec", "values"}, updateMethodsPath...)...)
}

func writeReplenishment(ctx context.Context, writer client.Writer, seconds string) error {
	return harvester.LonghornSettings.Set(ctx, writer, replenishmentSetting, seconds, "value")
}

func writeDescheduler(ctx context.Context, writer client.Writer, enabled string) error {
	err := systemAddons.Set(ctx, writer, deschedulerAddon, enabled == "true", "spec", "enabled")
	// Harvester's webhook refuses a change while the Addon is being applied.
	if apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) || apierrors.IsConflict(err) {
		return planstate.WaitFor("Harvester to accept a change to the descheduler Addon: %v", err)
	}
	return err
}
