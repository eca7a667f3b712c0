package upgradeplan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Summary is a plan's status arranged for an operator.
type Summary struct {
	Name  string `json:"name"`
	Phase Phase  `json:"phase"`
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
	// WaitingFor is set while the plan runs or is torn down.
	WaitingFor string `json:"waitingFor,omitempty"`
	// Retrying is the error after which the controller is trying again.
	Retrying string `json:"retrying,omitempty"`
	Failure  string `json:"failure,omitempty"`
	// Resumable reports a failure in the middle of the node roll.
	Resumable bool `json:"resumable"`
	// Aborted reports a plan that was deleted before its end, and is being torn down.
	Aborted bool `json:"aborted,omitempty"`
	// Logs is the command that prints the logs of the failed Jobs. It is set once the plan has
	// failed, if it had come far enough to run a Job.
	Logs string `json:"logs,omitempty"`
	// Note is what a plan that succeeded had to leave undone.
	Note   string         `json:"note,omitempty"`
	Stages []StageSummary `json:"phases"`
	Nodes  []NodeSummary  `json:"nodes"`
}

// StageState says how far a Stage is.
type StageState string

// The states of a Stage.
const (
	StagePending StageState = "pending"
	StageRunning StageState = "running"
	StageDone    StageState = "done"
	StageFailed  StageState = "failed"
	// StageAborted occurs only in a Report.
	StageAborted StageState = "aborted"
)

// StageSummary is the state and duration of a Stage.
type StageSummary struct {
	Name  string     `json:"name"`
	State StageState `json:"state"`
	// Seconds leaves out the time between a failure and a resume.
	Seconds int64 `json:"seconds"`
}

// NodeSummary is one node.
type NodeSummary struct {
	Name string `json:"name"`
	NodeStatus
}

// Summarize returns the plan's Summary. The duration of a running Stage ends at now.
func (p *UpgradePlan) Summarize(now time.Time) Summary {
	status := p.Status
	summary := Summary{
		Name: p.Name, Phase: status.CurrentPhase, From: status.PreviousVersion,
		To:        cmp.Or(ptr.Deref(status.ReleaseMetadata, ReleaseMetadata{}).Harvester, p.Spec.Version),
		Resumable: status.Halted() && p.DeletionTimestamp == nil, Nodes: []NodeSummary{},
		Aborted: status.HoldsCluster() && p.DeletionTimestamp != nil,
	}
	switch {
	case status.CurrentPhase == "":
		summary.WaitingFor = "upgrade-manager to pick up the plan"
	case status.HasFailed():
		summary.Failure = status.Detail()
		summary.WaitingFor = status.condition(ConditionAvailable).Message
	case status.CurrentPhase == Succeeded:
		summary.Note = status.Detail()
	default:
		summary.WaitingFor = status.Detail()
	}
	if (status.HasFailed() || status.Reached(Failed)) && status.Reached(ISODownloading) {
		summary.Logs = "upgrade-manager report " + p.Name + " --logs"
	}
	if degraded := status.condition(ConditionDegraded); degraded.Status == metav1.ConditionTrue {
		summary.Retrying = degraded.Message
	}
	for _, stage := range Stages() {
		summary.Stages = append(summary.Stages, status.summarize(stage, now))
	}
	for _, name := range slices.Sorted(maps.Keys(status.NodeUpgradeStatuses)) {
		summary.Nodes = append(summary.Nodes, NodeSummary{Name: name, NodeStatus: status.NodeUpgradeStatuses[name]})
	}
	return summary
}

func (s Status) summarize(stage Stage, now time.Time) StageSummary {
	summary := StageSummary{Name: stage.Name, State: StagePending}
	switch {
	case s.Reached(stage.Done):
		summary.State = StageDone
	case s.Reached(stage.Running) && s.HasFailed():
		summary.State = StageFailed
	case s.Reached(stage.Running):
		summary.State = StageRunning
	}
	history := s.PhaseTransitionTimestamps
	for i, transition := range history {
		if transition.Phase != stage.Running && transition.Phase != stage.Done {
			continue
		}
		end := now
		if i+1 < len(history) {
			end = history[i+1].Timestamp.Time
		}
		summary.Seconds += max(int64(end.Sub(transition.Timestamp.Time).Seconds()), 0)
	}
	return summary
}

// Current picks the plan that an operator most likely means: the one that holds the
// cluster, or else the newest. It returns nil for an empty list.
func (l *List) Current() *UpgradePlan {
	var current *UpgradePlan
	for i := range l.Items {
		plan := &l.Items[i]
		if plan.Status.HoldsCluster() {
			return plan
		}
		if current == nil || current.CreationTimestamp.Before(&plan.CreationTimestamp) {
			current = plan
		}
	}
	return current
}
