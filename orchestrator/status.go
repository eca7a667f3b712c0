package orchestrator

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// These limits keep the status of a plan with hundreds of failed nodes far below the
// size of an object, and a condition's message within its schema.
const (
	maxMessageBytes     = 8 << 10
	maxNodeMessageBytes = 2 << 10
)

// conclude folds the result of a step into the conditions, and writes the status.
func (p *pass) conclude(ctx context.Context, result error) error {
	if apierrors.IsConflict(result) || ctx.Err() != nil {
		return result
	}
	status := &p.plan.Status
	failure, failed := errors.AsType[*upgradeplan.Failure](result)
	wait, waits := errors.AsType[waiting](result)
	degraded := result != nil && !failed && !waits
	switch {
	case failed:
		// The phase stays until teardown ends, so that Harvester still sees an upgrade.
		p.setCondition(upgradeplan.ConditionProgressing, false, string(upgradeplan.Failed), failure.Error())
		result = nil
	case waits && status.Progressing():
		p.setCondition(upgradeplan.ConditionProgressing, true, string(status.CurrentPhase), string(wait))
	case waits && !status.CurrentPhase.Terminal():
		p.setCondition(upgradeplan.ConditionAvailable, true, upgradeplan.ReasonExecutable, string(wait))
	}
	if degraded {
		p.setCondition(upgradeplan.ConditionDegraded, true, upgradeplan.ReasonReconcileError, result.Error())
		if !equality.Semantic.DeepEqual(status.Conditions, p.stored.Status.Conditions) {
			p.warn(ctx, upgradeplan.ReasonReconcileError, result.Error())
		}
	} else if status.CurrentPhase != "" {
		p.setCondition(upgradeplan.ConditionDegraded, false, upgradeplan.ReasonReconcileSuccess, "")
	}
	if err := p.save(ctx); err != nil {
		return client.IgnoreNotFound(err)
	}
	return result
}

// save is the only writer of the status. A step calls it to record an intent before acting.
func (p *pass) save(ctx context.Context) error {
	if equality.Semantic.DeepEqual(p.plan.Status, p.stored.Status) {
		return nil
	}
	if err := p.live.Status().Update(ctx, p.plan); err != nil {
		return err
	}
	p.stored = p.plan.DeepCopy()
	return nil
}

// enter moves the plan to a phase.
func (p *pass) enter(ctx context.Context, phase upgradeplan.Phase) {
	status := &p.plan.Status
	if status.CurrentPhase == phase {
		return
	}
	log.FromContext(ctx).Info("entering phase", "phase", phase)
	status.CurrentPhase = phase
	status.PhaseTransitionTimestamps = append(status.PhaseTransitionTimestamps, upgradeplan.PhaseTransition{Phase: phase, Timestamp: metav1.Now()})
	if phase.Terminal() {
		message := p.ledger.Notes
		if phase == upgradeplan.Failed {
			message = append([]string{status.Detail()}, message...)
		}
		p.setCondition(upgradeplan.ConditionAvailable, false, upgradeplan.ReasonExecuted, "")
		p.setCondition(upgradeplan.ConditionProgressing, false, string(phase), strings.Join(message, "\n"))
	} else {
		p.setCondition(upgradeplan.ConditionAvailable, true, upgradeplan.ReasonExecutable, "")
		p.setCondition(upgradeplan.ConditionProgressing, true, string(phase), "")
	}
	p.announce(ctx, phase)
}

func (p *pass) setCondition(conditionType string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&p.plan.Status.Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: reason, Message: shorten(message, maxMessageBytes), ObservedGeneration: p.plan.Generation,
	})
}

func (p *pass) setNode(node string, state upgradeplan.NodeState, reason, message string) {
	p.plan.Status.SetNode(node, upgradeplan.NodeStatus{State: state, Reason: reason, Message: shorten(message, maxNodeMessageBytes)})
}

// shorten cuts the middle out of a long text: the cause is at its start and a log's last
// words are at its end.
func shorten(text string, limit int) string {
	const gap = " [...] "
	if len(text) > limit {
		half := (limit - len(gap)) / 2
		text = text[:half] + gap + text[len(text)-half:]
	}
	return strings.ToValidUTF8(text, "")
}
