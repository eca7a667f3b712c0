package orchestrator

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/admission"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/workload"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	// cacheShareDivisor estimates the repo's cache as a third of the archives.
	cacheShareDivisor = 3
	// noThreshold lets a preload go ahead unless it would fill the disk.
	noThreshold = 100
)

// preloadImages runs three rounds of Jobs, each on all nodes before the next: a dry run,
// the preload, and an audit. It is the last phase that can be aborted.
func (p *pass) preloadImages(ctx context.Context) error {
	if len(p.plan.Status.NodeUpgradeStatuses) == 0 {
		if err := p.checkEligibility(ctx); err != nil {
			return err
		}
	}
	concurrency := p.plan.Spec.PreloadConcurrency()
	preloads := concurrency >= 0
	if preloads && !p.ledger.SkipDiskCheck && !p.ledger.NodesTouched {
		if err := p.checkDisks(ctx); err != nil {
			return err
		}
	}
	p.ledger.NodesTouched = true
	if err := p.saveMetadata(ctx); err != nil {
		return err
	}
	if preloads {
		load := fanOut{jobType: workload.Preload, concurrency: concurrency, stopOnFailure: true, build: func(node string) *batchv1.Job {
			return p.build().PreloadJob(node, p.threshold(node))
		}}
		if err := p.preloadRound(ctx, load, "preload", upgradeplan.NodeImagePreloading); err != nil {
			return err
		}
	}
	audit := fanOut{jobType: workload.Audit, build: func(node string) *batchv1.Job { return p.build().AuditJob(node, preloads) }}
	return p.preloadRound(ctx, audit, "the image audit", upgradeplan.NodeImagePreloaded)
}

// checkEligibility asks once for each architecture among the nodes. spec.force overrides
// the version guard, but not an ISO that cannot work.
func (p *pass) checkEligibility(ctx context.Context) error {
	asked := map[string]bool{}
	for _, node := range p.nodes {
		arch := node.Status.NodeInfo.Architecture
		if asked[arch] {
			continue
		}
		asked[arch] = true
		var verdict api.Eligibility
		// The repo needs some version to judge; one that is no release is refused unless forced.
		query := url.Values{"from": {cmp.Or(p.plan.Status.PreviousVersion, "unknown")}, "arch": {arch}}
		if err := p.askRepo(ctx, "eligibility", query, &verdict); err != nil {
			return waitForRepo(err)
		}
		forcible := verdict.Rule != api.RuleNetInstall && verdict.Rule != api.RuleArchitecture
		if !verdict.Eligible && (!forcible || !p.plan.Spec.Forced()) {
			return upgradeplan.NotEligible.Errorf("%s (rule %s)", verdict.Reason, verdict.Rule)
		}
	}
	return nil
}

func (p *pass) checkDisks(ctx context.Context) error {
	repoPods, err := p.repoPods(ctx)
	if err != nil {
		return err
	}
	check := fanOut{jobType: workload.DiskCheck, build: func(node string) *batchv1.Job {
		room := workload.Room{Threshold: p.threshold(node)}
		if slices.ContainsFunc(repoPods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node }) {
			room.Reserve = p.ledger.ArchiveBytes / cacheShareDivisor
		}
		return p.build().DiskCheckJob(node, room)
	}}
	return p.preloadRound(ctx, check, "the disk check", upgradeplan.NodeImagePreloading)
}

func (p *pass) threshold(node string) int {
	if p.ledger.SkipDiskCheck {
		return noThreshold
	}
	return cmp.Or(p.ledger.Thresholds[node], harvester.DefaultImageGCThreshold)
}

// preloadRound runs a Job on every node, and puts each that completes in the given state.
// Unless it stops on failure it lets all finish, so that one message names every node at fault.
func (p *pass) preloadRound(ctx context.Context, round fanOut, activity string, done upgradeplan.NodeState) error {
	round.nodes = p.nodes.Names()
	all, err := p.runOnNodes(ctx, round)
	if err != nil {
		return err
	}
	p.refreshProgress(ctx, all)
	for _, t := range all.unfinished() {
		p.setNode(t.node, upgradeplan.NodeImagePreloading, "", p.describe(t, activity))
	}
	for _, t := range all.where(jobComplete) {
		p.setNode(t.node, done, "", t.summary())
	}
	broken, unfinished := all.broken(), all.unfinished()
	if len(broken) > 0 && (round.stopOnFailure || len(unfinished) == 0) {
		return p.failPreload(ctx, broken)
	}
	if len(unfinished) > 0 {
		return waitFor("%s on %s", activity, admission.Enumerate(unfinished.nodes()))
	}
	return nil
}

func (p *pass) failPreload(ctx context.Context, broken tasks) error {
	reason := upgradeplan.ImagePreloadFailed
	var causes []string
	for _, t := range broken {
		d := p.diagnose(ctx, t)
		p.setNode(t.node, upgradeplan.NodeImagePreloadFailed, d.reason, d.message)
		causes = append(causes, fmt.Sprintf("%s: %s", t.node, d.message))
		switch disk := d.report.Disk; {
		case t.state == jobStuck:
			reason = upgradeplan.ImageUnavailable
		case disk != nil && disk.Measured && !disk.Fits:
			reason = upgradeplan.InsufficientDisk
		}
	}
	return reason.Errorf("%s", strings.Join(causes, "\n"))
}
