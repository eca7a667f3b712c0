// Package admission decides which plans may be created, changed and deleted, and keeps a
// plan and Harvester's built-in upgrade from running together.
package admission

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/workload"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// MaxNameLength is the longest name from which the payload scripts can still build the
// label key NAME-skip-restart-rancher-system-agent.
const MaxNameLength = 29

// maxNamesShown keeps a message readable when hundreds of objects break one rule.
const maxNamesShown = 10

var namePattern = regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`)

// FieldVersion is the Field of the violation that the plan's Version does not exist.
const FieldVersion = "spec.version"

// Violation is one reason to refuse a plan.
type Violation struct {
	Field   string
	Message string
}

// review collects the violations of one plan.
type review struct {
	reader     client.Reader
	plan       *upgradeplan.UpgradePlan
	nodes      harvester.Nodes
	violations []Violation
}

func (r *review) refuse(field, format string, args ...any) {
	r.violations = append(r.violations, Violation{Field: field, Message: fmt.Sprintf(format, args...)})
}

// refuseAny refuses the plan if any object has the problem.
func (r *review) refuseAny(names []string, problem, advice string) {
	if len(names) > 0 {
		r.refuse("spec", "%s: %s; %s", problem, Enumerate(names), advice)
	}
}

// Enumerate joins names for a message, and counts those beyond the first few.
func Enumerate(names []string) string {
	if extra := len(names) - maxNamesShown; extra > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamesShown], ", "), extra)
	}
	return strings.Join(names, ", ")
}

// CheckCreate returns every reason why the plan may not start now. The error reports a
// failure to find out.
func CheckCreate(ctx context.Context, reader client.Reader, plan *upgradeplan.UpgradePlan) ([]Violation, error) {
	if plan.Marked(upgradeplan.AnnotationSkipWebhook) || plan.Marked(upgradeplan.AnnotationSkipCheck) {
		return nil, nil
	}
	nodes, err := harvester.ListNodes(ctx, reader)
	if err != nil {
		return nil, err
	}
	r := &review{reader: reader, plan: plan, nodes: nodes}
	if err := CheckName(plan.Name); err != nil {
		r.refuse("metadata.name", "%v", err)
	}
	if _, err := plan.Options(); err != nil {
		r.refuse("metadata.annotations", "%v", err)
	}
	r.checkPauseNodes(nil)
	r.checkNodes()
	for _, check := range []func(context.Context) error{
		r.checkSource, r.checkRivals, r.checkCluster, r.checkMachines, r.checkVolumes,
		r.checkBackups, r.checkVMs, r.checkCharts, r.checkAddons,
	} {
		if err := check(ctx); err != nil {
			return nil, err
		}
	}
	return r.violations, nil
}

// CheckName fails for a name that the payload scripts cannot work with.
func CheckName(name string) error {
	if len(name) <= MaxNameLength && namePattern.MatchString(name) {
		return nil
	}
	return fmt.Errorf("the name %q must start with a letter and have at most %d lower-case letters, digits and hyphens, because the upgrade scripts build host names and labels from it",
		name, MaxNameLength)
}

func (r *review) checkSource(ctx context.Context) error {
	name := r.plan.Spec.ImageName()
	switch {
	case strings.Contains(name, "/"):
		r.refuse("spec.image", "%q must be the bare name of a VirtualMachineImage in %s", name, harvester.Namespace)
	case name != "":
		image, err := harvester.Images.Find(ctx, r.reader, name)
		if err != nil {
			return err
		}
		if image == nil {
			r.refuse("spec.image", "VirtualMachineImage %s does not exist in %s; upload the ISO first", name, harvester.Namespace)
		} else if err := image.CheckMountable(); err != nil {
			r.refuse("spec.image", "%v", err)
		}
	case r.plan.Spec.Version == "":
		r.refuse("spec", "set spec.version or spec.image")
	default:
		version, err := harvester.Versions.Find(ctx, r.reader, r.plan.Spec.Version)
		if err != nil {
			return err
		}
		if version == nil {
			r.refuse(FieldVersion, "Version %s does not exist in %s; create it from the release's version.yaml", r.plan.Spec.Version, harvester.Namespace)
		}
	}
	return nil
}

// checkPauseNodes lets names stay that were there before: a node that has since been
// removed must not block every later write to the plan.
func (r *review) checkPauseNodes(before []string) {
	known := append(r.nodes.Names(), before...)
	for _, name := range r.plan.Spec.PauseNodes() {
		if !slices.Contains(known, name) {
			r.refuse("spec.nodeUpgradeOption.pauseNodes", "there is no node %s", name)
		}
	}
}

func (r *review) checkRivals(ctx context.Context) error {
	rivals, err := Rivals(ctx, r.reader, r.plan)
	for _, rival := range rivals {
		r.refuse("spec", "%s", rival)
	}
	return err
}

// Rivals describes the other upgrades that keep the plan from starting.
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
		owner := types.UID(upgrade.Annotations[workload.AnnotationPlanUID])
		switch {
		case !upgrade.Busy():
		case owner != "" && upgrade.DeletionTimestamp == nil:
			if !slices.ContainsFunc(plans.Items, func(other upgradeplan.UpgradePlan) bool { return other.UID == owner }) {
				rivals = append(rivals, fmt.Sprintf("Upgrade %s was left by a plan that was given up in the middle of the node roll; deleting it makes Rancher restart the remaining nodes undrained, so stop their VMs first", upgrade.Name))
			}
		default:
			rivals = append(rivals, fmt.Sprintf("the built-in Upgrade %s is running or cleaning up; wait until it ends", upgrade.Name))
		}
	}
	return rivals, err
}
