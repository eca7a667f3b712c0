package planstate

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Waiting is the result of work that is not done, although nothing is wrong. Its value
// completes the sentence "waiting for ...".
type Waiting string

func (w Waiting) Error() string { return "waiting for " + string(w) }

// WaitFor returns a Waiting.
func WaitFor(format string, args ...any) error { return Waiting(fmt.Sprintf(format, args...)) }

// Conclude records the result of a reconcile in the conditions, and writes the status.
//
// The result is nil, a Waiting, an *upgradeplan.Failure that ends the plan, or any other
// error, which is retried. Conclude returns it unless it is a Failure.
func (s *State) Conclude(ctx context.Context, result error) error {
	if apierrors.IsConflict(result) || ctx.Err() != nil {
		return result
	}
	status := &s.Plan.Status
	failure, failed := errors.AsType[*upgradeplan.Failure](result)
	wait, waits := errors.AsType[Waiting](result)
	degraded := result != nil && !failed && !waits
	switch {
	case failed:
		// The phase does not change until teardown ends, so that Harvester still sees an upgrade.
		s.setCondition(upgradeplan.ConditionProgressing, metav1.ConditionFalse, string(upgradeplan.Failed), failure.Error())
		result = nil
	case waits && status.Progressing():
		s.setCondition(upgradeplan.ConditionProgressing, metav1.ConditionTrue, string(status.CurrentPhase), string(wait))
	case waits && !status.CurrentPhase.Terminal():
		// Progressing holds the cause of the failure, so teardown reports in Available.
		s.setCondition(upgradeplan.ConditionAvailable, metav1.ConditionTrue, upgradeplan.ReasonExecutable, string(wait))
	}
	if degraded {
		s.setCondition(upgradeplan.ConditionDegraded, metav1.ConditionTrue, upgradeplan.ReasonReconcileError, result.Error())
		if !equality.Semantic.DeepEqual(status.Conditions, s.stored.Status.Conditions) {
			s.Events.Warning(ctx, upgradeplan.ReasonReconcileError, result.Error())
		}
	} else if status.CurrentPhase != "" {
		s.setCondition(upgradeplan.ConditionDegraded, metav1.ConditionFalse, upgradeplan.ReasonReconcileSuccess, "")
	}
	if err := s.SaveStatus(ctx); err != nil {
		return client.IgnoreNotFound(err)
	}
	return result
}
