package jobs

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// State says how far a Job is.
type State int

// The states of a Job.
const (
	// Queued is a Job that has not been created.
	Queued State = iota
	Running
	Complete
	Failed
	// Stuck is a Job whose pod has not started within Runner.StartDeadline.
	Stuck
)

// Run is a Job as the Runner last saw it.
type Run struct {
	// Node is set by RunBatch.
	Node  string
	State State
	// Job is nil until the Runner has read the Job back. It must not be changed.
	Job *batchv1.Job
	// Pod is the Job's newest pod, or nil. It must not be changed.
	Pod *corev1.Pod
}

// Broken reports whether the Job has failed or is stuck.
func (r Run) Broken() bool { return r.State == Failed || r.State == Stuck }

// Summary is the message of the report that isotool left. It is only for display, and is
// empty while the cache lags behind the pod.
func (r Run) Summary() string {
	report, _ := DecodeReport[api.NodeReport](r.Pod)
	return report.Message
}

// pendingSince returns the time since which a running Job has waited for a container to
// start. It reports false if the Job is not waiting for that.
func (r Run) pendingSince() (time.Time, bool) {
	if r.Pod == nil {
		// If the Job counts a pod, that pod was deleted or is not in the cache yet.
		pods := r.Job.Status.Failed + r.Job.Status.Succeeded + r.Job.Status.Active
		return r.Job.CreationTimestamp.Time, pods == 0
	}
	since := r.Pod.CreationTimestamp.Time
	for _, container := range r.Pod.Status.InitContainerStatuses {
		if container.State.Running != nil {
			return time.Time{}, false
		}
		if ended := container.State.Terminated; ended != nil && ended.FinishedAt.After(since) {
			since = ended.FinishedAt.Time
		}
	}
	return since, r.Pod.Status.Phase == corev1.PodPending
}

// Runs holds the Jobs of a Batch, in the order of its nodes.
type Runs []Run

// In returns the runs that are in one of the states.
func (rs Runs) In(states ...State) Runs {
	return slices.DeleteFunc(slices.Clone(rs), func(r Run) bool { return !slices.Contains(states, r.State) })
}

// Unfinished returns the runs that are queued or running.
func (rs Runs) Unfinished() Runs { return rs.In(Queued, Running) }

// Broken returns the runs that have failed or are stuck.
func (rs Runs) Broken() Runs { return rs.In(Failed, Stuck) }

// Nodes returns the node of each run.
func (rs Runs) Nodes() []string {
	names := make([]string, len(rs))
	for i, run := range rs {
		names[i] = run.Node
	}
	return names
}

// StateOf returns Running, Complete or Failed, from the Job's conditions.
func StateOf(job *batchv1.Job) State {
	switch {
	case trueCondition(job, batchv1.JobComplete) != nil:
		return Complete
	case trueCondition(job, batchv1.JobFailed) != nil:
		return Failed
	}
	return Running
}

// EndOf returns the time at which the Job completed or failed, or the zero time.
func EndOf(job *batchv1.Job) time.Time {
	if job.Status.CompletionTime != nil {
		return job.Status.CompletionTime.Time
	}
	if failed := trueCondition(job, batchv1.JobFailed); failed != nil {
		return failed.LastTransitionTime.Time
	}
	return time.Time{}
}

func trueCondition(job *batchv1.Job, conditionType batchv1.JobConditionType) *batchv1.JobCondition {
	for i, condition := range job.Status.Conditions {
		if condition.Type == conditionType && condition.Status == corev1.ConditionTrue {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}
