package planstate

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/redact"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// These limits keep a condition's message within its schema, and the status of a plan with
// hundreds of failed nodes far below the largest size of an object.
const (
	maxMessageBytes     = 8 << 10
	maxNodeMessageBytes = 2 << 10
)

// Enter moves the plan to a phase, and records the event for it.
func (s *State) Enter(ctx context.Context, phase upgradeplan.Phase) {
	status := &s.Plan.Status
	if status.CurrentPhase == phase {
		return
	}
	log.FromContext(ctx).Info("entering phase", "phase", phase)
	status.CurrentPhase = phase
	status.PhaseTransitionTimestamps = append(status.PhaseTransitionTimestamps, upgradeplan.PhaseTransition{Phase: phase, Timestamp: metav1.Now()})
	if phase.Terminal() {
		message := s.Checkpoint.Notes
		if phase == upgradeplan.Failed {
			message = append([]string{status.Detail()}, message...)
		}
		s.setCondition(upgradeplan.ConditionAvailable, metav1.ConditionFalse, upgradeplan.ReasonExecuted, "")
		s.setCondition(upgradeplan.ConditionProgressing, metav1.ConditionFalse, string(phase), strings.Join(message, "\n"))
	} else {
		s.setCondition(upgradeplan.ConditionAvailable, metav1.ConditionTrue, upgradeplan.ReasonExecutable, "")
		s.setCondition(upgradeplan.ConditionProgressing, metav1.ConditionTrue, string(phase), "")
	}
	s.Events.phaseEntered(ctx, phase)
}

// Block fails a new plan because another upgrade holds the cluster. The plan has changed
// nothing, so it ends without teardown.
func (s *State) Block(ctx context.Context, cause string) {
	message := upgradeplan.ConcurrentUpgrade.Errorf("%s", cause).Error()
	s.Events.Warning(ctx, upgradeplan.ReasonConcurrentUpgradeBlocked, message)
	s.setCondition(upgradeplan.ConditionProgressing, metav1.ConditionFalse, string(upgradeplan.Failed), message)
	s.Enter(ctx, upgradeplan.Failed)
	s.setCondition(upgradeplan.ConditionAvailable, metav1.ConditionFalse, upgradeplan.ReasonConcurrentUpgradeBlocked, "")
}

// SetNode records a node's state, unless the node is already in a later one.
func (s *State) SetNode(node string, state upgradeplan.NodeState, reason, message string) {
	s.Plan.Status.SetNode(node, upgradeplan.NodeStatus{State: state, Reason: reason, Message: fit(message, maxNodeMessageBytes)})
}

// Note records a warning about something that was left undone, and adds it to the
// checkpoint for the plan's final message. The caller saves the checkpoint.
func (s *State) Note(ctx context.Context, reason, message string) {
	if message = fit(message, maxNodeMessageBytes); !slices.Contains(s.Checkpoint.Notes, message) {
		s.Checkpoint.Notes = append(s.Checkpoint.Notes, message)
		s.Events.Warning(ctx, reason, message)
	}
}

// fit redacts a message before it shortens it, because half a URL would no longer be recognised.
func fit(message string, limit int) string { return kube.Shorten(redact.Text(message), limit) }

func (s *State) setCondition(conditionType string, status metav1.ConditionStatus, reason, message string) {
	meta.SetStatusCondition(&s.Plan.Status.Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: reason, Message: fit(message, maxMessageBytes), ObservedGeneration: s.Plan.Generation,
	})
}
