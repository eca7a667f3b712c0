package orchestrator

import (
	"context"
	"encoding/json"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Each of these holds an original value, from before the setting is changed until it has
// been restored.
const (
	annotationReplenishment = upgradeplan.Prefix + "replica-replenishment-wait-interval"
	annotationDescheduler   = upgradeplan.Prefix + "descheduler-was-enabled"
	annotationUpdateMethods = upgradeplan.Prefix + "kubevirt-workload-update-methods"
)

const (
	replenishmentSetting = "replica-replenishment-wait-interval"
	// replenishmentSeconds outlasts a reboot, so that Longhorn reuses the node's replicas.
	replenishmentSeconds = 1800
	deschedulerAddon     = "descheduler"
	harvesterChart       = "harvester"
)

var (
	systemAddons = harvester.Addons.In(metav1.NamespaceSystem)
	// updateMethodsPath is within the values of the harvester chart.
	updateMethodsPath = []string{"kubevirt", "spec", "workloadUpdateStrategy", "workloadUpdateMethods"}
)

// saveOriginal records a value unless an earlier pass has, which may have changed it since.
func (p *pass) saveOriginal(ctx context.Context, annotation, value string) error {
	if _, saved := p.plan.Annotations[annotation]; saved {
		return nil
	}
	metav1.SetMetaDataAnnotation(&p.plan.ObjectMeta, annotation, value)
	return p.saveMetadata(ctx)
}

// restoreSettings puts back every value that the plan has saved.
func (p *pass) restoreSettings(ctx context.Context) error {
	for _, setting := range []struct {
		annotation string
		set        func(ctx context.Context, value string) error
	}{
		{annotationUpdateMethods, p.setUpdateMethods},
		{annotationReplenishment, p.setReplenishment},
		{annotationDescheduler, p.setDescheduler},
	} {
		original, saved := p.plan.Annotations[setting.annotation]
		if !saved {
			continue
		}
		if err := setting.set(ctx, original); err != nil {
			return err
		}
		delete(p.plan.Annotations, setting.annotation)
		if err := p.saveMetadata(ctx); err != nil {
			return err
		}
	}
	return nil
}

// stopWorkloadUpdates keeps the KubeVirt upgrade from migrating every VM at once.
func (p *pass) stopWorkloadUpdates(ctx context.Context) error {
	chart, err := harvester.ManagedCharts.Find(ctx, p.live, harvesterChart)
	if chart == nil {
		return err
	}
	// Values of another shape count as absent, and are saved as null.
	methods, _, _ := unstructured.NestedFieldNoCopy(chart.Spec.Values, updateMethodsPath...)
	original, err := json.Marshal(methods)
	if err != nil || string(original) == "[]" {
		return err
	}
	if err := p.saveOriginal(ctx, annotationUpdateMethods, string(original)); err != nil {
		return err
	}
	return p.setUpdateMethods(ctx, "[]")
}

func (p *pass) setUpdateMethods(ctx context.Context, methods string) error {
	return harvester.ManagedCharts.Set(ctx, p.live, harvesterChart, json.RawMessage(methods), append([]string{"spec", "values"}, updateMethodsPath...)...)
}

func (p *pass) extendReplenishment(ctx context.Context) error {
	setting, err := harvester.LonghornSettings.Find(ctx, p.live, replenishmentSetting)
	if setting == nil {
		return err
	}
	if seconds, _ := strconv.Atoi(setting.Value); seconds >= replenishmentSeconds {
		return nil
	}
	if err := p.saveOriginal(ctx, annotationReplenishment, setting.Value); err != nil {
		return err
	}
	return p.setReplenishment(ctx, strconv.Itoa(replenishmentSeconds))
}

func (p *pass) setReplenishment(ctx context.Context, seconds string) error {
	return harvester.LonghornSettings.Set(ctx, p.live, replenishmentSetting, seconds, "value")
}

// disableDescheduler keeps VMs from being moved onto the node that is about to drain.
func (p *pass) disableDescheduler(ctx context.Context) error {
	addon, err := systemAddons.Find(ctx, p.live, deschedulerAddon)
	if addon == nil || !addon.Spec.Enabled {
		return err
	}
	if err := p.saveOriginal(ctx, annotationDescheduler, "true"); err != nil {
		return err
	}
	return p.setDescheduler(ctx, "false")
}

func (p *pass) setDescheduler(ctx context.Context, enabled string) error {
	err := systemAddons.Set(ctx, p.live, deschedulerAddon, enabled == "true", "spec", "enabled")
	// Harvester's webhook refuses a change while the Addon is being applied.
	if apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) || apierrors.IsConflict(err) {
		return waitFor("Harvester to accept a change to the descheduler Addon: %v", err)
	}
	return err
}
