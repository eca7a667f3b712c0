package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/admission"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// ErrNotResumable is returned for a plan that has not failed in the middle of the node roll.
var ErrNotResumable = errors.New("only a plan that failed in the middle of the node roll can be resumed")

const (
	resumePoll     = 200 * time.Millisecond
	resumePatience = 2 * time.Minute
)

// Operator does what a person does with plans: check, start, look at and resume them.
type Operator struct {
	// Dial connects to the API servers to read their certificates.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	live client.Client
	core rest.Interface
}

// NewOperator connects to a cluster.
func NewOperator(cluster *rest.Config) (*Operator, error) {
	live, err := client.New(cluster, client.Options{Scheme: newScheme()})
	if err != nil {
		return nil, err
	}
	core, err := typedcorev1.NewForConfig(cluster)
	if err != nil {
		return nil, err
	}
	return &Operator{Dial: new(net.Dialer).DialContext, live: live, core: core.RESTClient()}, nil
}

// Verdict is the answer to whether a plan may start.
type Verdict struct {
	Plan string `json:"plan"`
	// Started is false after a dry run and after a refusal.
	Started  bool     `json:"started"`
	Refusals []string `json:"refusals"`
	Warnings []string `json:"warnings"`
}

// DryRun runs the checks of admission and of the Initialize phase, and changes nothing.
// The ISO is that of the plan's Version, which need not exist yet.
func (o *Operator) DryRun(ctx context.Context, plan *upgradeplan.UpgradePlan, iso upgradeplan.ISO) (Verdict, error) {
	verdict, plan, err := o.admit(ctx, plan, iso)
	if err != nil {
		return verdict, err
	}
	options, invalid := plan.Options()
	if invalid != nil {
		return verdict.refuse(invalid.Error()), nil
	}
	options.Payload = cmp.Or(options.Payload, upgradeplan.PayloadToolkit)
	findings, err := preflight.Inspector{Reader: o.live, Core: o.core, Dial: o.Dial}.Inspect(ctx, plan, options)
	verdict.Warnings = append(verdict.Warnings, findings.Warnings...)
	// A check that gets no answer must not hide the refusals, which often say why.
	if _, refused := errors.AsType[*upgradeplan.Failure](err); refused || err != nil && len(verdict.Refusals) > 0 {
		return verdict.refuse(err.Error()), nil
	}
	return verdict, err
}

// Start creates the plan, and its Version unless that exists. A refusal leaves nothing behind.
func (o *Operator) Start(ctx context.Context, plan *upgradeplan.UpgradePlan, iso upgradeplan.ISO) (Verdict, error) {
	verdict, plan, err := o.admit(ctx, plan, iso)
	if err != nil || len(verdict.Refusals) > 0 {
		return verdict, err
	}
	version, err := harvester.Versions.Encode(&harvester.Version{Object: harvester.Object{ObjectMeta: metav1.ObjectMeta{Name: plan.Spec.Version}}, Spec: iso})
	if err != nil {
		return verdict, err
	}
	err = o.live.Create(ctx, version)
	created := err == nil
	if client.IgnoreAlreadyExists(err) != nil {
		return verdict, fmt.Errorf("create Version %s: %w", plan.Spec.Version, err)
	}
	err = o.live.Create(ctx, plan)
	// After any other error the plan may exist all the same, and needs its Version.
	if refused := apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsAlreadyExists(err); refused && created {
		err = errors.Join(err, harvester.Versions.Delete(ctx, o.live, plan.Spec.Version))
	}
	verdict.Started = err == nil
	return verdict, err
}

// admit applies the defaults to a copy of the plan and checks it as the webhooks would.
func (o *Operator) admit(ctx context.Context, plan *upgradeplan.UpgradePlan, iso upgradeplan.ISO) (Verdict, *upgradeplan.UpgradePlan, error) {
	verdict := Verdict{Plan: plan.Name, Refusals: []string{}, Warnings: []string{}}
	plan = plan.DeepCopy()
	switch err := o.live.Get(ctx, client.ObjectKeyFromObject(plan), &upgradeplan.UpgradePlan{}); {
	case err == nil:
		verdict = verdict.refuse(fmt.Sprintf("UpgradePlan %s exists already; choose another name", plan.Name))
	case !apierrors.IsNotFound(err):
		return verdict, nil, explainMissingKind(err)
	}
	version, err := harvester.Versions.Find(ctx, o.live, plan.Spec.Version)
	if err != nil {
		return verdict, nil, err
	}
	if version != nil && version.Spec != iso {
		verdict = verdict.refuse(fmt.Sprintf("Version %s exists with another URL or checksum; delete it first", version.Name))
	}
	if iso.Checksum == "" {
		verdict.Warnings = append(verdict.Warnings, "no checksum was given, so the ISO will not be verified")
	}
	if err := admission.Default(ctx, o.live, plan); err != nil {
		return verdict, nil, err
	}
	violations, err := admission.CheckCreate(ctx, o.live, plan)
	for _, violation := range violations {
		if violation.Field != admission.FieldVersion {
			verdict = verdict.refuse(violation.Message)
		}
	}
	return verdict, plan, err
}

func (v Verdict) refuse(message string) Verdict {
	if !slices.Contains(v.Refusals, message) {
		v.Refusals = append(v.Refusals, message)
	}
	return v
}

// Find returns the named plan or, without a name, the running or else the newest one.
func (o *Operator) Find(ctx context.Context, name string) (*upgradeplan.UpgradePlan, error) {
	if name != "" {
		plan := &upgradeplan.UpgradePlan{}
		return plan, explainMissingKind(o.live.Get(ctx, client.ObjectKey{Name: name}, plan))
	}
	var plans upgradeplan.List
	if err := o.live.List(ctx, &plans); err != nil {
		return nil, explainMissingKind(err)
	}
	if len(plans.Items) == 0 {
		return nil, errors.New("the cluster has no UpgradePlan; create one with `upgrade-manager start`")
	}
	return plans.Current(), nil
}

// Resume has the controller retry the failed node Job, and returns once it has.
func (o *Operator) Resume(ctx context.Context, plan *upgradeplan.UpgradePlan) error {
	if !plan.Status.Halted() {
		return fmt.Errorf("UpgradePlan %s is in phase %s: %w", plan.Name, plan.Status.CurrentPhase, ErrNotResumable)
	}
	plan = plan.DeepCopy()
	patch := client.MergeFrom(plan.DeepCopy())
	metav1.SetMetaDataAnnotation(&plan.ObjectMeta, upgradeplan.AnnotationResume, "true")
	if err := o.live.Patch(ctx, plan, patch); err != nil {
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, resumePoll, resumePatience, true, func(ctx context.Context) (bool, error) {
		now, err := o.Find(ctx, plan.Name)
		return err == nil && now.Annotations[upgradeplan.AnnotationResume] == "", err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("UpgradePlan %s is marked to resume, but the controller has not acted in %s; check that it is running", plan.Name, resumePatience)
	}
	return err
}
