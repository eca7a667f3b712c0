package phases

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/admission"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/record"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Initialize records what the plan starts from, and runs the pre-flight checks.
type Initialize struct {
	Cluster        preflight.Cluster
	State          *planstate.State
	Recorder       *record.Recorder
	DefaultPayload upgradeplan.Payload
	// Patience is how long a check that gets no answer is retried.
	Patience time.Duration
}

// Run is the work of the phase Initializing.
func (i Initialize) Run(ctx context.Context) error {
	plan := i.State.Plan
	options, err := plan.Options()
	if err = errors.Join(err, admission.CheckName(plan.Name)); err != nil {
		return upgradeplan.InvalidPlan.Errorf("%v", err)
	}
	options.Payload = cmp.Or(options.Payload, i.DefaultPayload)
	if err := i.copyVersion(ctx); err != nil {
		return err
	}
	findings, err := i.check(ctx, options)
	if err != nil {
		return err
	}
	if len(findings.Warnings) > 0 {
		i.State.Events.Warning(ctx, "DiskSpaceLow", namelist.Join(findings.Warnings)+"; a dry run with the release's real sizes will decide")
	}
	plan.Status.PreviousVersion, plan.Status.SingleNode = findings.Version, findings.SingleNode
	checkpoint := &i.State.Checkpoint
	checkpoint.Payload, checkpoint.Stream = options.Payload, options.Stream
	checkpoint.SkipDiskCheck, checkpoint.GCThresholds = options.SkipDiskCheck, findings.Thresholds
	return i.State.SaveMetadata(ctx)
}

// check runs the checks, and records them once they have decided. Those of the cluster's health
// decided at admission, which can leave no record, so they run again only to be recorded.
func (i Initialize) check(ctx context.Context, options upgradeplan.Options) (admission.Findings, error) {
	plan := i.State.Plan
	findings, err := admission.Inspect(ctx, i.Cluster, plan, options, nil)
	if err != nil {
		err = i.retryOrFail(err)
	}
	if _, waits := errors.AsType[planstate.Waiting](err); !waits {
		i.Recorder.SetChecks(ctx, plan, append(admission.RunHealth(ctx, i.Cluster.Reader, plan).Checks, findings.Checks...))
	}
	return findings, err
}

func (i Initialize) copyVersion(ctx context.Context) error {
	plan := i.State.Plan
	if plan.Spec.ImageName() != "" || plan.Status.Version != nil {
		return nil
	}
	version, err := admission.FindVersion(ctx, i.Cluster.Reader, plan.Spec.Version)
	if err != nil {
		return err
	}
	iso := upgradeplan.ISO(version.Spec)
	if iso.Checksum != "" {
		if iso.Checksum, err = metadata.ParseSHA512(iso.Checksum); err != nil {
			return upgradeplan.InvalidPlan.Errorf("the isoChecksum of Version %s: %v", version.Name, err)
		}
	}
	plan.Status.Version = &iso
	return nil
}

// retryOrFail waits for a check that got no answer, until the plan is older than Patience.
func (i Initialize) retryOrFail(err error) error {
	if _, refused := errors.AsType[*upgradeplan.Failure](err); refused {
		return err
	}
	if started := i.State.Plan.Status.PhaseTransitionTimestamps[0].Timestamp; time.Since(started.Time) > i.Patience {
		return upgradeplan.PreflightUnanswered.Errorf("%v; repair that and create a new plan", err)
	}
	return planstate.WaitFor("the pre-flight checks to get an answer: %v", err)
}
