package orchestrator

import (
	"context"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/workload"
)

type jobState int

const (
	jobQueued jobState = iota
	jobRunning
	jobComplete
	jobFailed
	// jobStuck is a Job whose pod has not started by the deadline.
	jobStuck
)

// task is one of the plan's Jobs as the cache has it.
type task struct {
	node  string
	state jobState
	// job is nil until the cache has seen it, and pod, its newest, until there is one.
	job *batchv1.Job
	pod *corev1.Pod
}

func (t task) broken() bool { return t.state == jobFailed || t.state == jobStuck }

type tasks []task

func (ts tasks) where(states ...jobState) tasks {
	return slices.DeleteFunc(slices.Clone(ts), func(t task) bool { return !slices.Contains(states, t.state) })
}

func (ts tasks) unfinished() tasks { return ts.where(jobQueued, jobRunning) }
func (ts tasks) broken() tasks     { return ts.where(jobFailed, jobStuck) }

func (ts tasks) nodes() []string {
	names := make([]string, len(ts))
	for i, t := range ts {
		names[i] = t.node
	}
	return names
}

// findTask looks up the plan's Job of a type, on a node or on none.
func (p *pass) findTask(ctx context.Context, jobType workload.JobType, node string) (task, error) {
	job := &batchv1.Job{}
	if found, err := p.cached(ctx, p.build().JobName(jobType, node), job); !found {
		return task{node: node}, err
	}
	t := task{node: node, state: jobRunning, job: job}
	switch {
	case jobCondition(job, batchv1.JobComplete) != nil:
		t.state = jobComplete
	case jobCondition(job, batchv1.JobFailed) != nil:
		t.state = jobFailed
	}
	var pods corev1.PodList
	err := p.cache.List(ctx, &pods, client.InNamespace(harvester.Namespace), client.MatchingFields{podsByJob: string(job.UID)})
	t.pod = newestPod(pods.Items)
	return t, err
}

// runJob creates the Job unless it exists, and reports how it is doing.
func (p *pass) runJob(ctx context.Context, node string, job *batchv1.Job) (task, error) {
	t, err := p.findTask(ctx, workload.JobType(job.Labels[workload.LabelJobType]), node)
	if err != nil || t.state != jobQueued {
		return t, err
	}
	t.state = jobRunning
	return t, p.create(ctx, job)
}

// fanOut is one Job of our own on each of several nodes.
type fanOut struct {
	jobType workload.JobType
	nodes   []string
	// concurrency is how many run at once; zero means all.
	concurrency int
	// stopOnFailure starts no further Job once one is broken.
	stopOnFailure bool
	build         func(node string) *batchv1.Job
}

// runOnNodes starts Jobs in the order of the nodes. A Job that the cache has not seen yet
// is therefore the next to be started again, and the concurrency is never exceeded.
func (p *pass) runOnNodes(ctx context.Context, f fanOut) (tasks, error) {
	all := make(tasks, len(f.nodes))
	for i, node := range f.nodes {
		t, err := p.findTask(ctx, f.jobType, node)
		if err != nil {
			return nil, err
		}
		all[i] = p.holdToDeadline(t)
	}
	if f.stopOnFailure && len(all.broken()) > 0 {
		return all, nil
	}
	running := len(all.where(jobRunning))
	for i, t := range all {
		if t.state != jobQueued || f.concurrency > 0 && running >= f.concurrency {
			continue
		}
		if err := p.create(ctx, f.build(t.node)); err != nil {
			return nil, err
		}
		all[i].state = jobRunning
		running++
	}
	return all, nil
}

// holdToDeadline marks a Job whose pod does not start. The Job's own deadline would not
// do: it also ends slow work, and deletes the pod that says what was wrong.
func (p *pass) holdToDeadline(t task) task {
	if t.state != jobRunning {
		return t
	}
	since := t.job.CreationTimestamp.Time
	switch {
	case t.pod == nil && t.job.Status.Failed+t.job.Status.Succeeded+t.job.Status.Active > 0:
		return t
	case t.pod != nil && t.pod.Status.Phase != corev1.PodPending:
		return t
	case t.pod != nil:
		since = t.pod.CreationTimestamp.Time
		for _, container := range t.pod.Status.InitContainerStatuses {
			if container.State.Running != nil {
				return t
			}
			if ended := container.State.Terminated; ended != nil && ended.FinishedAt.After(since) {
				since = ended.FinishedAt.Time
			}
		}
	}
	if time.Since(since) > p.config.PodStartDeadline {
		t.state = jobStuck
	}
	return t
}

func jobCondition(job *batchv1.Job, conditionType batchv1.JobConditionType) *batchv1.JobCondition {
	for i, condition := range job.Status.Conditions {
		if condition.Type == conditionType && condition.Status == corev1.ConditionTrue {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}

func newestPod(pods []corev1.Pod) *corev1.Pod {
	var newest *corev1.Pod
	for i := range pods {
		if newest == nil || newest.CreationTimestamp.Before(&pods[i].CreationTimestamp) {
			newest = &pods[i]
		}
	}
	return newest
}
