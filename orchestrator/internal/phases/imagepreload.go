package phases

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobspec"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodedisk"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planrepo"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	// cacheShareDivisor estimates the repo's cache as a third of the archives.
	cacheShareDivisor = 3
	// noThreshold lets a preload go ahead unless it would fill the disk.
	noThreshold = 100
)

// ImagePreload puts the release's images on every node. It runs three Jobs, each on all
// nodes before the next: a dry run, the preload and an audit.
type ImagePreload struct {
	State    *planstate.State
	Nodes    harvester.Nodes
	Build    manifests.Builder
	Repo     planrepo.API
	RepoPods func(context.Context) ([]corev1.Pod, error)
	Runner   jobs.Runner
	Progress *jobs.Progress
}

// Run is the work of the phase ImagePreloading.
func (p ImagePreload) Run(ctx context.Context) error {
	plan, checkpoint := p.State.Plan, &p.State.Checkpoint
	if len(plan.Status.NodeUpgradeStatuses) == 0 {
		if err := p.checkEligibility(ctx); err != nil {
			return err
		}
	}
	concurrency := plan.Spec.PreloadConcurrency()
	preloads := concurrency >= 0
	if preloads && !checkpoint.SkipDiskCheck && !checkpoint.NodesNeedTeardown {
		if err := p.checkDisks(ctx); err != nil {
			return err
		}
	}
	checkpoint.NodesNeedTeardown = true
	if err := p.State.SaveMetadata(ctx); err != nil {
		return err
	}
	if preloads {
		preload := jobs.Batch{Concurrency: concurrency, StopOnFailure: true, Build: func(node string) *batchv1.Job {
			return p.Build.Jobs().PreloadJob(node, p.threshold(node))
		}}
		if err := p.runOnAllNodes(ctx, preload, "preload", upgradeplan.NodeImagePreloading); err != nil {
			return err
		}
	}
	audit := jobs.Batch{Build: func(node string) *batchv1.Job { return p.Build.AuditJob(node, preloads) }}
	return p.runOnAllNodes(ctx, audit, "the image audit", upgradeplan.NodeImagePreloaded)
}

// checkEligibility asks the repo once for each architecture among the nodes. spec.force
// overrides the version rules, but not a net-install ISO or a wrong architecture.
func (p ImagePreload) checkEligibility(ctx context.Context) error {
	plan, asked := p.State.Plan, map[string]bool{}
	// The repo requires a version, and refuses one that is not a release.
	from := cmp.Or(plan.Status.PreviousVersion, "unknown")
	for _, node := range p.Nodes {
		arch := node.Status.NodeInfo.Architecture
		if asked[arch] {
			continue
		}
		asked[arch] = true
		verdict, err := p.Repo.Eligibility(ctx, from, arch)
		if err != nil {
			return err
		}
		forcible := verdict.Rule != api.RuleNetInstall && verdict.Rule != api.RuleArchitecture
		if !verdict.Eligible && (!forcible || !plan.Spec.Forced()) {
			return upgradeplan.NotEligible.Errorf("%s (rule %s)", verdict.Reason, verdict.Rule)
		}
	}
	return nil
}

func (p ImagePreload) checkDisks(ctx context.Context) error {
	repoPods, err := p.RepoPods(ctx)
	if err != nil {
		return err
	}
	check := jobs.Batch{Build: func(node string) *batchv1.Job {
		limits := jobspec.DiskLimits{Threshold: p.threshold(node)}
		if slices.ContainsFunc(repoPods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node }) {
			limits.Reserve = p.State.Checkpoint.ArchiveBytes / cacheShareDivisor
		}
		return p.Build.Jobs().DiskCheckJob(node, limits)
	}}
	return p.runOnAllNodes(ctx, check, "the disk check", upgradeplan.NodeImagePreloading)
}

func (p ImagePreload) threshold(node string) int {
	if p.State.Checkpoint.SkipDiskCheck {
		return noThreshold
	}
	return nodedisk.FillLimit(cmp.Or(p.State.Checkpoint.GCThresholds[node], harvester.DefaultImageGCThreshold))
}

// runOnAllNodes runs the batch, and gives each node whose Job completes the state done.
// Unless the batch stops on failure, all Jobs finish first, so that one message names every
// node that failed.
func (p ImagePreload) runOnAllNodes(ctx context.Context, batch jobs.Batch, activity string, done upgradeplan.NodeState) error {
	batch.Nodes = p.Nodes.Names()
	runs, err := p.Runner.RunBatch(ctx, batch)
	if err != nil {
		return err
	}
	p.Progress.Refresh(ctx, runs)
	broken, unfinished := runs.Broken(), runs.Unfinished()
	for _, run := range unfinished {
		p.State.SetNode(run.Node, upgradeplan.NodeImagePreloading, "", p.Progress.Describe(run, activity))
	}
	for _, run := range runs.In(jobs.Complete) {
		p.State.SetNode(run.Node, done, "", run.Summary())
	}
	if len(broken) > 0 && (batch.StopOnFailure || len(unfinished) == 0) {
		return p.fail(ctx, broken)
	}
	if len(unfinished) > 0 {
		return planstate.WaitFor("%s on %s", activity, namelist.Join(unfinished.Nodes()))
	}
	return nil
}

func (p ImagePreload) fail(ctx context.Context, broken jobs.Runs) error {
	reason := upgradeplan.ImagePreloadFailed
	var causes []string
	for _, run := range broken {
		diagnosis, err := p.Runner.Diagnose(ctx, run)
		if err != nil {
			return err
		}
		p.State.SetNode(run.Node, upgradeplan.NodeImagePreloadFailed, diagnosis.Reason, diagnosis.Message)
		causes = append(causes, fmt.Sprintf("%s: %s", run.Node, diagnosis.Message))
		switch disk := diagnosis.Report.Disk; {
		case run.State == jobs.Stuck:
			reason = upgradeplan.ImageUnavailable
		case disk != nil && disk.Measured && !disk.Fits:
			reason = upgradeplan.InsufficientDisk
		}
	}
	return reason.Errorf("%s", strings.Join(causes, "\n"))
}
