package report

import (
	"maps"
	"slices"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobspec"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/record"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/redact"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Report returns the plan's report, which holds no credentials. What still runs is timed until now.
func (s *Source) Report(now time.Time) upgradeplan.Report {
	plan, checkpoint, outcome := s.Plan, planstate.ReadCheckpoint(s.Plan), s.outcome()
	history := plan.Status.PhaseTransitionTimestamps
	var started, ended time.Time
	if len(history) > 0 {
		started = history[0].Timestamp.UTC()
	}
	switch {
	case len(history) > 0 && (plan.Status.CurrentPhase.Terminal() && outcome != upgradeplan.OutcomeAborted || outcome == upgradeplan.OutcomeUnknown):
		now = history[len(history)-1].Timestamp.UTC()
		if outcome != upgradeplan.OutcomeUnknown {
			ended = now
		}
	case plan.DeletionTimestamp != nil:
		now = plan.DeletionTimestamp.UTC()
		ended = now
	}
	summary := plan.Summarize(now)
	report := upgradeplan.Report{
		Plan: plan.Name, UID: plan.UID, Outcome: outcome, Phase: summary.Phase, Deleted: s.Deleted,
		Failure: redact.Text(summary.Failure), Interval: interval(started, ended, now),
		From: summary.From, To: summary.To, Release: plan.Status.ReleaseMetadata,
		ISO:     upgradeplan.ISOReport{Image: plan.Spec.ImageName(), Bytes: checkpoint.ISOSize, SHA512: checkpoint.ISOSHA512},
		Payload: checkpoint.Payload, PayloadImage: checkpoint.PayloadImage, Managers: s.Record.Managers,
		Checks: []upgradeplan.CheckReport{}, Nodes: []upgradeplan.NodeReport{}, VMs: s.vms(), History: s.history(), Namesakes: s.namesakes,
	}
	if !s.Deleted {
		report.WaitingFor = redact.Text(summary.WaitingFor)
	}
	if iso := plan.Status.Version; iso != nil {
		report.ISO.URL, report.ISO.ExpectedSHA512 = redact.URLs(iso.URL), iso.Checksum
	}
	for _, note := range checkpoint.Notes {
		report.Notes = append(report.Notes, redact.Text(note))
	}
	for _, check := range s.Record.Checks {
		report.Checks = append(report.Checks, upgradeplan.CheckReport{ID: check.ID, Result: string(check.Result), Message: check.String()})
	}
	for i, stage := range upgradeplan.Stages() {
		report.Stages = append(report.Stages, s.stage(stage, summary.Stages[i]))
	}
	for _, summary := range summary.Nodes {
		node := s.node(summary, now)
		report.Nodes = append(report.Nodes, node)
		report.BytesLoaded, report.BytesFreed = add(report.BytesLoaded, node.BytesLoaded), add(report.BytesFreed, node.BytesFreed)
	}
	report.NotRecorded = s.gaps(report)
	return report
}

func (s *Source) outcome() upgradeplan.Outcome {
	switch status := s.Plan.Status; {
	case status.CurrentPhase == upgradeplan.Succeeded:
		return upgradeplan.OutcomeSucceeded
	case status.HasFailed() && !status.Halted():
		return upgradeplan.OutcomeFailed
	case s.Plan.DeletionTimestamp != nil:
		return upgradeplan.OutcomeAborted
	case s.Deleted:
		return upgradeplan.OutcomeUnknown
	case status.Halted():
		return upgradeplan.OutcomeHalted
	case status.CurrentPhase == "":
		return upgradeplan.OutcomePending
	}
	return upgradeplan.OutcomeRunning
}

func (s *Source) stage(stage upgradeplan.Stage, summary upgradeplan.StageSummary) upgradeplan.StageReport {
	report := upgradeplan.StageReport{Name: stage.Name, State: summary.State}
	if summary.State == upgradeplan.StageRunning && (s.Deleted || s.Plan.DeletionTimestamp != nil) {
		report.State = upgradeplan.StageAborted
	}
	history := s.Plan.Status.PhaseTransitionTimestamps
	for i, transition := range history {
		if transition.Phase != stage.Running && transition.Phase != stage.Done {
			continue
		}
		if report.Started.IsZero() {
			report.Started, report.Seconds = transition.Timestamp.UTC(), &summary.Seconds
		}
		report.Ended = time.Time{}
		if i+1 < len(history) {
			report.Ended = history[i+1].Timestamp.UTC()
		}
	}
	return report
}

func (s *Source) node(summary upgradeplan.NodeSummary, now time.Time) upgradeplan.NodeReport {
	report := upgradeplan.NodeReport{Name: summary.Name, NodeStatus: summary.NodeStatus}
	report.Message = redact.Text(report.Message)
	node := s.Record.Nodes[summary.Name]
	if node == nil {
		return report
	}
	// A step without an end is timed only while the node's state says that it is under way.
	step := func(started, ended time.Time, underWay ...upgradeplan.NodeState) upgradeplan.Interval {
		if slices.Contains(underWay, summary.State) {
			return interval(started, ended, now)
		}
		return interval(started, ended, time.Time{})
	}
	job := func(span record.Span, underWay ...upgradeplan.NodeState) upgradeplan.Interval {
		return step(span.Start, span.End, underWay...)
	}
	first, last := node.Jobs[manifests.PreDrain], node.Jobs[manifests.PostDrain]
	if single, is := node.Jobs[manifests.SingleNode]; is {
		first, last = single, single
	} else if !summary.State.Before(upgradeplan.NodePreDrained) && summary.State != upgradeplan.NodePreDrainFailed {
		report.Drain = step(first.End, node.Drained, upgradeplan.NodePreDrained)
		report.PostDrain = job(last, upgradeplan.NodePostDraining)
	}
	if node.Upgraded || summary.State == upgradeplan.NodeWaitingReboot {
		report.Reboot = step(last.End, node.UpgradedAt, upgradeplan.NodeWaitingReboot)
	}
	report.Upgrade = interval(node.Started, node.UpgradedAt, time.Time{})
	if !node.Upgraded {
		report.Upgrade = interval(node.Started, time.Time{}, now)
	}
	report.PreDrain = job(first, upgradeplan.NodePreDraining, upgradeplan.NodeSingleUpgrading)
	report.Preload = job(node.Jobs[jobspec.Preload], upgradeplan.NodeImagePreloading)
	report.Cleanup = job(node.Jobs[jobspec.Cleanup], upgradeplan.NodeImageCleaning)
	report.BytesLoaded, report.BytesFreed = node.BytesLoaded, node.BytesFreed
	return report
}

// interval times what has not ended until the given time, unless that is zero.
func interval(started, ended, until time.Time) upgradeplan.Interval {
	interval := upgradeplan.Interval{Started: started, Ended: ended}
	if !ended.IsZero() {
		until = ended
	}
	if !started.IsZero() && !until.IsZero() {
		interval.Seconds = new(max(int64(until.Sub(started).Seconds()), 0))
	}
	return interval
}

func add(sum, figure *int64) *int64 {
	if sum == nil {
		return figure
	}
	if figure == nil {
		return sum
	}
	return new(*sum + *figure)
}

func (s *Source) vms() []upgradeplan.VMReport {
	vms := []upgradeplan.VMReport{}
	for _, node := range slices.Sorted(maps.Keys(s.Record.Nodes)) {
		stopped := s.Record.Nodes[node].VMs
		for _, name := range slices.Sorted(maps.Keys(stopped)) {
			seen := stopped[name].SeenRunning
			restored := !seen.IsZero() || s.Record.Nodes[node].Upgraded && s.runningNow[name]
			vms = append(vms, upgradeplan.VMReport{Name: name, Node: node, Restored: restored, SeenRunning: seen})
		}
	}
	return vms
}
