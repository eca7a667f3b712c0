// Package jobspec builds the Jobs that run isotool on nodes, and the parts that all our Jobs
// share. It knows nothing of UpgradePlans and never calls the cluster.
package jobspec

import (
	"maps"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	isotoolPath = "/usr/bin/isotool"
	managerPath = "/usr/bin/upgrade-manager"
	// jobTTLSeconds is a week.
	jobTTLSeconds = 604800
)

// After these exit codes of isotool, another attempt would give the same result.
const (
	exitUsage = 2
	exitNo    = 3
)

// Type says what a Job does. It is part of the Job's name and labels.
type Type string

// Builder builds the Jobs of one caller.
type Builder struct {
	// Meta gives a Job its name, namespace, labels and owner. The node is empty for a Job
	// that may run anywhere.
	Meta           func(jobType Type, node string) metav1.ObjectMeta
	ServiceAccount string
	// Image holds isotool and upgrade-manager.
	Image        string
	PullPolicy   corev1.PullPolicy
	BackoffLimit int32
	// RepoURL is the address at which pods reach the repo.
	RepoURL string
}

// Job wraps a pod in a Job that can run on cordoned, drained and witness nodes.
func (b Builder) Job(jobType Type, node string, pod corev1.PodSpec) *batchv1.Job {
	meta := b.Meta(jobType, node)
	pod.ServiceAccountName = b.ServiceAccount
	pod.RestartPolicy = corev1.RestartPolicyNever
	pod.Tolerations = tolerations()
	return &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{
		BackoffLimit:            &b.BackoffLimit,
		TTLSecondsAfterFinished: new(int32(jobTTLSeconds)),
		Template:                corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(meta.Labels)}, Spec: pod},
	}}
}

// ToolJob is a Job that runs our own programs. They get no API token, and the Job is not
// retried after exit code 2 or 3.
func (b Builder) ToolJob(jobType Type, node string, pod corev1.PodSpec) *batchv1.Job {
	pod.AutomountServiceAccountToken = new(false)
	job := b.Job(jobType, node, pod)
	job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action: batchv1.PodFailurePolicyActionFailJob,
		OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{
			Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{exitUsage, exitNo},
		},
	}}}
	return job
}

// Isotool is a container that runs isotool.
func (b Builder) Isotool(name string, args ...string) corev1.Container {
	return b.container(name, isotoolPath, args...)
}

func (b Builder) container(name, program string, args ...string) corev1.Container {
	return corev1.Container{
		Name: name, Image: b.Image, ImagePullPolicy: b.PullPolicy, Command: []string{program}, Args: args,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}
