package jobs

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// List returns, by name, the Jobs that have the labels, each with its newest pod. It makes two
// requests however many Jobs there are, so it suits a caller that has no cache.
func (r Runner) List(ctx context.Context, labels client.MatchingLabels) (map[string]Run, error) {
	var jobs batchv1.JobList
	if err := r.Client.List(ctx, &jobs, client.InNamespace(r.Namespace), labels); err != nil {
		return nil, fmt.Errorf("list Jobs: %w", err)
	}
	// The pods are read second, so that the pod of a finished Job already has its report.
	var pods corev1.PodList
	if err := r.Client.List(ctx, &pods, client.InNamespace(r.Namespace), labels); err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	newest := map[string]*corev1.Pod{}
	for i := range pods.Items {
		pod := &pods.Items[i]
		if job := pod.Labels[batchv1.ControllerUidLabel]; newest[job] == nil || newest[job].CreationTimestamp.Before(&pod.CreationTimestamp) {
			newest[job] = pod
		}
	}
	runs := map[string]Run{}
	for i := range jobs.Items {
		job := &jobs.Items[i]
		runs[job.Name] = r.ApplyStartDeadline(Run{State: StateOf(job), Job: job, Pod: newest[string(job.UID)]})
	}
	return runs, nil
}
