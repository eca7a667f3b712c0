// Package settings changes cluster settings for the length of an upgrade, and restores them.
//
// Each original value is saved in an annotation of the plan before the setting is changed.
// The annotation is removed once the value has been restored.
package settings

import (
	"context"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
)

var systemAddons = harvester.Addons.In(metav1.NamespaceSystem)

// setting pairs the annotation that holds an original value with the ways to read and write a value.
type setting struct {
	name, annotation string
	// duringUpgrade is the value that the plan sets.
	duringUpgrade string
	// read returns "" if the object does not exist.
	read  func(ctx context.Context, reader client.Reader) (string, error)
	write func(ctx context.Context, writer client.Writer, value string) error
}

var (
	updateMethods = setting{"KubeVirt's workloadUpdateMethods", annotationUpdateMethods, "[]", UpdateMethods, writeUpdateMethods}
	replenishment = setting{"Longhorn's " + replenishmentSetting, annotationReplenishment, strconv.Itoa(replenishmentSeconds), readReplenishment, writeReplenishment}
	descheduler   = setting{"The descheduler Addon", annotationDescheduler, "false", readDescheduler, writeDescheduler}
	all           = []setting{updateMethods, replenishment, descheduler}
)

// Overrides changes and restores the settings for one plan.
type Overrides struct {
	Client client.Client
	State  *planstate.State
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
	return o.override(ctx, replenishment, current.Value)
}

// DisableDescheduler keeps VMs from being moved onto the node that is about to drain.
func (o Overrides) DisableDescheduler(ctx context.Context) error {
	enabled, err := readDescheduler(ctx, o.Client)
	if err != nil || enabled != "true" {
		return err
	}
	return o.override(ctx, descheduler, enabled)
}

// Restore puts back every value that the plan has saved, unless someone has set another since.
func (o Overrides) Restore(ctx context.Context) error {
	for _, setting := range all {
		original, saved := o.State.Plan.Annotations[setting.annotation]
		if !saved {
			continue
		}
		if err := o.restore(ctx, setting, original); err != nil {
			return err
		}
		delete(o.State.Plan.Annotations, setting.annotation)
		if err := o.State.SaveMetadata(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (o Overrides) restore(ctx context.Context, setting setting, original string) error {
	current, err := setting.read(ctx, o.Client)
	if err != nil || current == original {
		return err
	}
	// A value that is gone was not chosen by anyone, so it is restored too.
	if current == setting.duringUpgrade || current == "" || current == "null" {
		return setting.write(ctx, o.Client, original)
	}
	o.State.Note(ctx, "SettingNotRestored", fmt.Sprintf("%s was changed to %s during the upgrade, so it was not set back to %s.", setting.name, current, original))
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
func (o Overrides) override(ctx context.Context, setting setting, current string) error {
	if _, saved := o.State.Plan.Annotations[setting.annotation]; !saved {
		metav1.SetMetaDataAnnotation(&o.State.Plan.ObjectMeta, setting.annotation, current)
		if err := o.State.SaveMetadata(ctx); err != nil {
			return err
		}
	}
	return setting.write(ctx, o.Client, setting.duringUpgrade)
}

func readReplenishment(ctx context.Context, reader client.Reader) (string, error) {
	current, err := harvester.LonghornSettings.Find(ctx, reader, replenishmentSetting)
	if err != nil || current == nil {
		return "", err
	}
	return current.Value, nil
}

func readDescheduler(ctx context.Context, reader client.Reader) (string, error) {
	addon, err := systemAddons.Find(ctx, reader, deschedulerAddon)
	if err != nil || addon == nil {
		return "", err
	}
	return strconv.FormatBool(addon.Spec.Enabled), nil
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
