package orchestrator

import (
	"context"
	"errors"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/admission"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// begin starts a new plan, or ends it at once if another upgrade holds the cluster.
// Admission checks that too, but it can be skipped, and two plans can pass it together.
func (p *pass) begin(ctx context.Context) error {
	rivals, err := admission.Rivals(ctx, p.live, p.plan)
	if err != nil {
		return err
	}
	if len(rivals) > 0 {
		cause := upgradeplan.ConcurrentUpgrade.Errorf("%s", strings.Join(rivals, "; ")).Error()
		p.warn(ctx, upgradeplan.ReasonConcurrentUpgradeBlocked, cause)
		p.setCondition(upgradeplan.ConditionProgressing, false, string(upgradeplan.Failed), cause)
		p.enter(ctx, upgradeplan.Failed)
		p.setCondition(upgradeplan.ConditionAvailable, false, upgradeplan.ReasonConcurrentUpgradeBlocked, "")
		return nil
	}
	// A plan copied from an old one carries records of changes that it never made.
	for _, record := range []string{annotationReplenishment, annotationDescheduler, annotationUpdateMethods, upgradeplan.AnnotationResume} {
		delete(p.plan.Annotations, record)
	}
	if _, chosen := p.plan.Annotations[upgradeplan.AnnotationPayload]; !chosen {
		metav1.SetMetaDataAnnotation(&p.plan.ObjectMeta, upgradeplan.AnnotationPayload, string(p.config.Payload))
	}
	p.ledger = ledger{PlanUID: p.plan.UID}
	controllerutil.AddFinalizer(p.plan, upgradeplan.Finalizer)
	if err := p.saveMetadata(ctx); err != nil {
		return err
	}
	p.enter(ctx, upgradeplan.Initializing)
	return nil
}

// initialize records what the plan starts from and runs the pre-flight checks.
func (p *pass) initialize(ctx context.Context) error {
	options, err := p.plan.Options()
	if err = errors.Join(err, admission.CheckName(p.plan.Name)); err != nil {
		return upgradeplan.InvalidPlan.Errorf("%v", err)
	}
	if options.Payload == "" {
		options.Payload = p.config.Payload
	}
	if err := p.copyVersion(ctx); err != nil {
		return err
	}
	findings, err := admission.Inspect(ctx, preflight.Cluster{Reader: p.live, Core: p.core.RESTClient(), Dial: p.config.Dial}, p.plan, options)
	if err != nil {
		return p.retryPreflight(err)
	}
	if len(findings.Warnings) > 0 {
		p.warn(ctx, "DiskSpaceLow", admission.Enumerate(findings.Warnings)+"; a dry run with the release's real sizes will decide")
	}
	p.plan.Status.PreviousVersion, p.plan.Status.SingleNode = findings.Version, findings.SingleNode
	p.ledger.Payload, p.ledger.Stream = options.Payload, options.Stream
	p.ledger.SkipDiskCheck, p.ledger.Thresholds = options.SkipDiskCheck, findings.Thresholds
	return p.saveMetadata(ctx)
}

func (p *pass) copyVersion(ctx context.Context) error {
	if p.plan.Spec.ImageName() != "" || p.plan.Status.Version != nil {
		return nil
	}
	version, err := harvester.Versions.Find(ctx, p.live, p.plan.Spec.Version)
	if err != nil {
		return err
	}
	if version == nil {
		return upgradeplan.InvalidPlan.Errorf("Version %s does not exist in %s; create it from the release's version.yaml", p.plan.Spec.Version, harvester.Namespace)
	}
	if sum := version.Spec.Checksum; sum != "" {
		if version.Spec.Checksum, err = metadata.ParseSHA512(sum); err != nil {
			return upgradeplan.InvalidPlan.Errorf("the isoChecksum of Version %s: %v", version.Name, err)
		}
	}
	p.plan.Status.Version = new(upgradeplan.ISO(version.Spec))
	return nil
}

// retryPreflight waits out a check that gave no answer, for a while.
func (p *pass) retryPreflight(err error) error {
	if _, final := errors.AsType[*upgradeplan.Failure](err); final {
		return err
	}
	if time.Since(p.plan.Status.PhaseTransitionTimestamps[0].Timestamp.Time) > p.config.PreflightPatience {
		return upgradeplan.PreflightUnanswered.Errorf("%v; repair that and create a new plan", err)
	}
	return waitFor("the pre-flight checks to get an answer: %v", err)
}
