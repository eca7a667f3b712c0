// Package admission decides whether a plan may be created, started, changed or deleted, and
// keeps a plan and Harvester's built-in upgrade from running together. The checks of the cluster
// itself are in package preflight; this package turns their results into a plan's refusals.
package admission

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// maxNameLength is the longest name from which the payload scripts can still build the
// label key NAME-skip-restart-rancher-system-agent.
const maxNameLength = 29

var namePattern = regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`)

// FieldVersion is the Field of the violation which says that the plan's Version does not exist.
const FieldVersion = "spec.version"

// Violation is one reason to refuse a plan.
type Violation struct {
	Field   string
	Message string
}

// overrides says, by the ID of a preflight check, how a plan can go ahead although it fails.
var overrides = map[string]string{
	"single-replica-detached": "accept the risk with the annotation " + upgradeplan.AnnotationSkipDetachedVolume,
	"vm-migration":            "set spec.restoreVM to have them stopped and started again",
}

// needKinds lists the checks whose kinds a plan cannot work without, because it restarts the nodes
// through them. Any other kind may be missing, as some are from older releases.
var needKinds = []string{"provisioning-cluster", "machine-count"}

// CheckCreate returns every reason why the plan may not start now. It returns an error if the
// cluster could not be read.
func CheckCreate(ctx context.Context, reader client.Reader, plan *upgradeplan.UpgradePlan) ([]Violation, error) {
	violations, _, err := Review(ctx, reader, plan)
	return violations, err
}

// Review is CheckCreate for a caller that must also say what was not looked at. unchecked holds the
// checks whose kind the cluster lacks, or one with the ID "admission" if the plan turns them all off.
func Review(ctx context.Context, reader client.Reader, plan *upgradeplan.UpgradePlan) (violations []Violation, unchecked []preflight.Check, err error) {
	if plan.Marked(upgradeplan.AnnotationSkipWebhook) || plan.Marked(upgradeplan.AnnotationSkipCheck) {
		return nil, []preflight.Check{{ID: "admission", Result: preflight.Skipped, Message: "an annotation of the plan turns it off"}}, nil
	}
	violations = checkMetadata(plan)
	for _, check := range []func(context.Context, client.Reader, *upgradeplan.UpgradePlan) ([]Violation, error){
		checkNewPauseNodes, checkSource, checkRivals,
	} {
		found, err := check(ctx, reader, plan)
		if err != nil {
			return nil, nil, err
		}
		violations = append(violations, found...)
	}
	found, unchecked, err := checkHealth(ctx, reader, plan)
	if err != nil {
		return nil, nil, err
	}
	return append(violations, found...), unchecked, nil
}

// CheckName fails for a name that the payload scripts cannot work with.
func CheckName(name string) error {
	if len(name) <= maxNameLength && namePattern.MatchString(name) {
		return nil
	}
	return fmt.Errorf("the name %q must start with a letter and have at most %d lower-case letters, digits and hyphens, because the upgrade scripts build host names and labels from it",
		name, maxNameLength)
}

func checkMetadata(plan *upgradeplan.UpgradePlan) []Violation {
	var violations []Violation
	if err := CheckName(plan.Name); err != nil {
		violations = append(violations, Violation{"metadata.name", err.Error()})
	}
	if _, err := plan.Options(); err != nil {
		violations = append(violations, Violation{"metadata.annotations", err.Error()})
	}
	return violations
}

func checkNewPauseNodes(ctx context.Context, reader client.Reader, plan *upgradeplan.UpgradePlan) ([]Violation, error) {
	return checkPauseNodes(ctx, reader, plan, nil)
}

// checkPauseNodes refuses names that are not nodes. It accepts the names that the plan had
// before, so that removing a node does not block every later write to the plan.
func checkPauseNodes(ctx context.Context, reader client.Reader, plan *upgradeplan.UpgradePlan, before []string) ([]Violation, error) {
	if len(plan.Spec.PauseNodes()) == 0 {
		return nil, nil
	}
	nodes, err := harvester.ListNodes(ctx, reader)
	if err != nil {
		return nil, err
	}
	known := append(nodes.Names(), before...)
	var violations []Violation
	for _, name := range plan.Spec.PauseNodes() {
		if !slices.Contains(known, name) {
			violations = append(violations, Violation{"spec.nodeUpgradeOption.pauseNodes", "there is no node " + name})
		}
	}
	return violations, nil
}

func checkSource(ctx context.Context, reader client.Reader, plan *upgradeplan.UpgradePlan) ([]Violation, error) {
	var field string
	var err error
	switch {
	case plan.Spec.ImageName() != "":
		field = "spec.image"
		_, err = SuppliedImage(ctx, reader, plan.Spec.ImageName())
	case plan.Spec.Version != "":
		field = FieldVersion
		_, err = FindVersion(ctx, reader, plan.Spec.Version)
	default:
		return []Violation{{"spec", "set spec.version or spec.image"}}, nil
	}
	if failure, refused := errors.AsType[*upgradeplan.Failure](err); refused {
		return []Violation{{field, failure.Message}}, nil
	}
	return nil, err
}

func checkRivals(ctx context.Context, reader client.Reader, plan *upgradeplan.UpgradePlan) ([]Violation, error) {
	rivals, err := Rivals(ctx, reader, plan)
	var violations []Violation
	for _, rival := range rivals {
		violations = append(violations, Violation{"spec", rival})
	}
	return violations, err
}

// RunHealth runs the checks of the cluster's health, with the risks that the plan accepts.
func RunHealth(ctx context.Context, reader client.Reader, plan *upgradeplan.UpgradePlan) preflight.Report {
	return preflight.Run(ctx, preflight.Cluster{Reader: reader}, preflight.Options{
		RestoreVMs:                 new(plan.Spec.RestoresVMs()),
		AllowDetachedSingleReplica: plan.Marked(upgradeplan.AnnotationSkipDetachedVolume),
	}, preflight.Health)
}

func checkHealth(ctx context.Context, reader client.Reader, plan *upgradeplan.UpgradePlan) (violations []Violation, unchecked []preflight.Check, err error) {
	for _, check := range RunHealth(ctx, reader, plan).Checks {
		if check.Err != nil {
			return nil, nil, check.Err
		}
		if check.MissingKind != "" && slices.Contains(needKinds, check.ID) {
			violations = append(violations, Violation{"spec", check.Message + "; check that this is a Harvester cluster"})
		} else if check.MissingKind != "" {
			unchecked = append(unchecked, check)
		}
		if check.Result != preflight.Fail {
			continue
		}
		if override, exists := overrides[check.ID]; exists {
			check.Next += ", or " + override
		}
		violations = append(violations, Violation{"spec", check.String()})
	}
	return violations, unchecked, nil
}
