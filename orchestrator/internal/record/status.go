package record

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/redact"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// ObserveStatus adds what the status shows now and will not show later, and reports whether
// anything was new. The status has no times for nodes, so they get the time at. That must be zero
// unless the caller has been watching the plan.
func (r *Record) ObserveStatus(status upgradeplan.Status, at time.Time) (changed bool) {
	changed = r.observeFailure(status)
	changed = r.observeError(status) || changed
	for _, name := range slices.Sorted(maps.Keys(status.NodeUpgradeStatuses)) {
		state := status.NodeState(name)
		changed = r.observePause(name, state == upgradeplan.NodeUpgradePaused, at) || changed
		if isUpgraded(state) && !r.node(name).Upgraded {
			r.Nodes[name].Upgraded, r.Nodes[name].UpgradedAt, changed = true, at, true
		}
	}
	return changed
}

func isUpgraded(state upgradeplan.NodeState) bool {
	return !state.Before(upgradeplan.NodeImageCleaning) || state == upgradeplan.NodePostDrained || state == upgradeplan.NodeSingleUpgraded
}

func (r *Record) observeFailure(status upgradeplan.Status) bool {
	resumes := len(Halts(status))
	if !status.HasFailed() || len(r.Failures) > 0 && r.Failures[len(r.Failures)-1].Resumes == resumes {
		return false
	}
	since := meta.FindStatusCondition(status.Conditions, upgradeplan.ConditionProgressing).LastTransitionTime.UTC()
	r.Failures = appendWithin(r, r.Failures, Failure{Resumes: resumes, Time: since, Message: clean(status.Detail(), maxMessageBytes)}, maxFailures)
	return true
}

func (r *Record) observeError(status upgradeplan.Status) bool {
	degraded := meta.FindStatusCondition(status.Conditions, upgradeplan.ConditionDegraded)
	if degraded == nil || degraded.Status != metav1.ConditionTrue {
		return false
	}
	since := degraded.LastTransitionTime.UTC()
	if len(r.Errors) > 0 && r.Errors[len(r.Errors)-1].Time.Equal(since) {
		return false
	}
	r.Errors = appendWithin(r, r.Errors, Error{Time: since, Message: clean(degraded.Message, maxMessageBytes)}, maxErrors)
	return true
}

// observePause relies on a node being held at most once, since its state only moves forward.
func (r *Record) observePause(node string, paused bool, at time.Time) bool {
	i := slices.IndexFunc(r.Pauses, func(pause Pause) bool { return pause.Node == node })
	switch {
	case paused && i < 0:
		r.Pauses = appendWithin(r, r.Pauses, Pause{Node: node, From: at}, maxPauses)
	case !paused && i >= 0 && r.Pauses[i].Released.IsZero() && !at.IsZero():
		r.Pauses[i].Released = at
	default:
		return false
	}
	return true
}

// Halt is a failure from which the plan was resumed.
type Halt struct{ Failed, Resumed time.Time }

// Halts reads them from the history of the plan's phases.
func Halts(status upgradeplan.Status) []Halt {
	var halts []Halt
	history := status.PhaseTransitionTimestamps
	for i := 1; i < len(history); i++ {
		if history[i-1].Phase == upgradeplan.Failed {
			halts = append(halts, Halt{Failed: history[i-1].Timestamp.UTC(), Resumed: history[i].Timestamp.UTC()})
		}
	}
	return halts
}

// clean redacts before it shortens, because half a URL would not be recognised.
func clean(message string, limit int) string { return kube.Shorten(redact.Text(message), limit) }
