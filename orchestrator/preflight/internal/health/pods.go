package health

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

// podsReady follows check.sh:608-625.
func (c *Checker) podsReady(context.Context) finding.Check {
	return rule[corev1.Pod]{
		noun: "pod", name: func(pod corev1.Pod) string { return pod.Namespace + "/" + pod.Name },
		atFault: func(pod corev1.Pod) bool {
			return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
				return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionFalse && condition.Reason != "PodCompleted"
			})
		},
		good:    "none reports that it is not ready",
		problem: "pods are not ready", next: "repair them, or delete those that have failed for good",
	}.apply(c.pods())
}
