package planstate

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const (
	eventSource   = "upgradeplan-controller"
	maxEventBytes = 1 << 10
)

// Events records a plan's events exactly once, even across a crash. Each event is written
// before the status that it describes, under a name that is derived from its content.
// client-go's recorder is not used, because it queues events and merges similar ones.
type Events struct {
	writer client.Writer
	plan   *upgradeplan.UpgradePlan
}

// Normal records an event of type Normal.
func (e Events) Normal(ctx context.Context, reason, message string) {
	e.record(ctx, corev1.EventTypeNormal, reason, message)
}

// Warning records an event of type Warning.
func (e Events) Warning(ctx context.Context, reason, message string) {
	e.record(ctx, corev1.EventTypeWarning, reason, message)
}

func (e Events) phaseEntered(ctx context.Context, phase upgradeplan.Phase) {
	switch phase {
	case upgradeplan.Succeeded:
		e.Normal(ctx, "UpgradeSucceeded", "The upgrade succeeded")
	case upgradeplan.Failed:
		e.Warning(ctx, "UpgradeFailed", e.plan.Status.Detail())
	}
	for _, stage := range upgradeplan.Stages() {
		switch phase {
		case stage.Running:
			e.Normal(ctx, "PhaseTransition", "Entered phase "+stage.Name)
		case stage.Done:
			e.Normal(ctx, "PhaseCompleted", "Completed phase "+stage.Name)
		}
	}
}

func (e Events) record(ctx context.Context, eventType, reason, message string) {
	plan, now := e.plan, metav1.Now()
	sum := sha256.Sum256(fmt.Append(nil, plan.UID, reason, message))
	err := kube.CreateIfMissing(ctx, e.writer, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault,
			Name:      fmt.Sprintf("%s.%03d.%x", kube.Name(plan.Name), len(plan.Status.PhaseTransitionTimestamps), sum[:6]),
		},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: upgradeplan.GroupVersionKind.GroupVersion().String(), Kind: upgradeplan.GroupVersionKind.Kind, Name: plan.Name, UID: plan.UID,
		},
		Type: eventType, Reason: reason, Message: fit(message, maxEventBytes),
		Source: corev1.EventSource{Component: eventSource}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
	if err != nil {
		log.FromContext(ctx).Error(err, "could not record an event", "reason", reason)
	}
}
