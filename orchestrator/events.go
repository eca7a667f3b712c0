package orchestrator

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/workload"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const (
	eventSource   = "upgradeplan-controller"
	maxEventBytes = 1 << 10
)

// announce records the event for a phase that the plan has just entered.
func (p *pass) announce(ctx context.Context, phase upgradeplan.Phase) {
	switch phase {
	case upgradeplan.Succeeded:
		p.inform(ctx, "UpgradeSucceeded", "The upgrade succeeded")
	case upgradeplan.Failed:
		p.warn(ctx, "UpgradeFailed", p.plan.Status.Detail())
	}
	for _, stage := range upgradeplan.Stages() {
		switch phase {
		case stage.Running:
			p.inform(ctx, "PhaseTransition", "Entered phase "+stage.Name)
		case stage.Done:
			p.inform(ctx, "PhaseCompleted", "Completed phase "+stage.Name)
		}
	}
}

func (p *pass) inform(ctx context.Context, reason, message string) {
	p.record(ctx, corev1.EventTypeNormal, reason, message)
}

func (p *pass) warn(ctx context.Context, reason, message string) {
	p.record(ctx, corev1.EventTypeWarning, reason, message)
}

// record writes an event at once, before the status that it tells of, under a name that
// follows from its content. A repeated pass thus neither loses nor repeats it, which
// client-go's recorder, with its queue and its merging of similar events, would.
func (p *pass) record(ctx context.Context, eventType, reason, message string) {
	plan, now := p.plan, metav1.Now()
	sum := sha256.Sum256(fmt.Append(nil, plan.UID, reason, message))
	err := p.create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault,
			Name:      fmt.Sprintf("%s.%03d.%x", workload.Name(plan.Name), len(plan.Status.PhaseTransitionTimestamps), sum[:6]),
		},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: upgradeplan.GroupVersionKind.GroupVersion().String(), Kind: upgradeplan.GroupVersionKind.Kind, Name: plan.Name, UID: plan.UID,
		},
		Type: eventType, Reason: reason, Message: shorten(message, maxEventBytes),
		Source: corev1.EventSource{Component: eventSource}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
	if err != nil {
		log.FromContext(ctx).Error(err, "an event was lost", "reason", reason)
	}
}
