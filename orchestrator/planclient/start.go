package planclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/admission"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Verdict is the answer to whether a plan may start.
type Verdict struct {
	Plan string `json:"plan"`
	// Started is false after a dry run and after a refusal.
	Started  bool     `json:"started"`
	Refusals []string `json:"refusals"`
	Warnings []string `json:"warnings"`
	// Skipped holds the IDs of the checks that were not made, "admission" if the plan turns those of
	// the webhook off, and "iso" if a dry run could not read the ISO. Warnings gives the reasons.
	Skipped []string `json:"skipped,omitempty"`
}

// DryRun runs the checks of admission and of the Initialize phase, and changes nothing.
// It reads the ISO's release from its URL, in order to check the version and the architecture.
// The plan's Version need not exist yet; iso is what Start would put in it.
func (c *Client) DryRun(ctx context.Context, plan *upgradeplan.UpgradePlan, iso upgradeplan.ISO) (Verdict, error) {
	verdict, plan, err := c.admit(ctx, plan, iso)
	if err != nil {
		return verdict, err
	}
	options, invalid := plan.Options()
	if invalid != nil {
		return verdict.refuse(invalid.Error()), nil
	}
	options.Payload = cmp.Or(options.Payload, upgradeplan.PayloadToolkit)
	release, err := c.readISO(ctx, iso.URL, options.Stream)
	if _, unusable := errors.AsType[unusableError](err); unusable {
		verdict.Skipped = append(verdict.Skipped, "version")
		verdict = verdict.refuse("the ISO cannot be used: " + err.Error())
	} else if err != nil {
		verdict.Skipped = append(verdict.Skipped, "iso", "version", "architecture")
		verdict.Warnings = append(verdict.Warnings, "the ISO could not be read from this machine, so its URL, version rule and architecture were not checked: "+err.Error())
	}
	findings, err := admission.Inspect(ctx, preflight.Cluster{Reader: c.api, Core: c.core, Dial: c.Dial}, plan, options, release)
	verdict.Warnings = append(verdict.Warnings, findings.Warnings...)
	for _, check := range findings.Partial {
		verdict.Warnings = append(verdict.Warnings, fmt.Sprintf("the check %s was made only in part: %s", check.ID, check))
	}
	verdict = verdict.skip(findings.Skipped)
	// If a check could not run, the refusals often explain why, as when a node is down. Returning
	// the error would hide them, so it is added to them.
	if _, refused := errors.AsType[*upgradeplan.Failure](err); refused || err != nil && len(verdict.Refusals) > 0 {
		return verdict.refuse(err.Error()), nil
	}
	return verdict, err
}

// Start creates the plan, and also its Version if that does not exist yet. If the plan is
// refused, nothing is left in the cluster.
func (c *Client) Start(ctx context.Context, plan *upgradeplan.UpgradePlan, iso upgradeplan.ISO) (Verdict, error) {
	verdict, plan, err := c.admit(ctx, plan, iso)
	if err != nil || len(verdict.Refusals) > 0 {
		return verdict, err
	}
	version, err := harvester.Versions.Encode(&harvester.Version{
		Object: harvester.Object{ObjectMeta: metav1.ObjectMeta{Name: plan.Spec.Version}},
		Spec:   harvester.VersionSpec(iso),
	})
	if err != nil {
		return verdict, err
	}
	err = c.api.Create(ctx, version)
	created := err == nil
	if client.IgnoreAlreadyExists(err) != nil {
		return verdict, fmt.Errorf("create Version %s: %w", plan.Spec.Version, err)
	}
	err = c.api.Create(ctx, plan)
	// Only a clear refusal removes the Version. After an error such as a timeout, the plan may
	// have been created and would need it.
	if refused := apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsAlreadyExists(err); refused && created {
		err = errors.Join(err, harvester.Versions.Delete(ctx, c.api, plan.Spec.Version))
	}
	verdict.Started = err == nil
	return verdict, err
}

// admit applies the defaults to a copy of the plan and checks it as the webhooks would.
func (c *Client) admit(ctx context.Context, plan *upgradeplan.UpgradePlan, iso upgradeplan.ISO) (Verdict, *upgradeplan.UpgradePlan, error) {
	verdict := Verdict{Plan: plan.Name, Refusals: []string{}, Warnings: []string{}}
	plan = plan.DeepCopy()
	switch err := c.api.Get(ctx, client.ObjectKeyFromObject(plan), &upgradeplan.UpgradePlan{}); {
	case err == nil:
		verdict = verdict.refuse(fmt.Sprintf("UpgradePlan %s exists already; choose another name", plan.Name))
	case !apierrors.IsNotFound(err):
		return verdict, nil, harvester.ExplainMissingKind(err)
	}
	version, err := harvester.Versions.Find(ctx, c.api, plan.Spec.Version)
	if err != nil {
		return verdict, nil, err
	}
	if version != nil && version.Spec != harvester.VersionSpec(iso) {
		verdict = verdict.refuse(fmt.Sprintf("Version %s exists with another URL or checksum; delete it first", version.Name))
	}
	if iso.Checksum == "" {
		verdict.Warnings = append(verdict.Warnings, "no checksum was given, so the ISO will not be verified")
	}
	if err := admission.Default(ctx, c.api, plan); err != nil {
		return verdict, nil, err
	}
	violations, unchecked, err := admission.Review(ctx, c.api, plan)
	for _, violation := range violations {
		// A missing Version is no reason to refuse, because Start creates it.
		if violation.Field != admission.FieldVersion {
			verdict = verdict.refuse(violation.Message)
		}
	}
	return verdict.skip(unchecked), plan, err
}

// skip returns the verdict with the checks among those that were not made.
func (v Verdict) skip(checks []preflight.Check) Verdict {
	for _, check := range checks {
		if !slices.Contains(v.Skipped, check.ID) {
			v.Skipped = append(v.Skipped, check.ID)
			v.Warnings = append(v.Warnings, fmt.Sprintf("the check %s was skipped: %s", check.ID, check))
		}
	}
	return v
}

// refuse returns the verdict with the message among its refusals.
func (v Verdict) refuse(message string) Verdict {
	if !slices.Contains(v.Refusals, message) {
		v.Refusals = append(v.Refusals, message)
	}
	return v
}
