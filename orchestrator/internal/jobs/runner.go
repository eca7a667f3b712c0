// Package jobs runs Kubernetes Jobs, alone or on many nodes, and explains why one failed.
//
// It knows nothing of UpgradePlans, and needs neither a manager nor a cache. No method
// waits for a Job: the caller calls again until nothing is unfinished. All state is in the
// cluster, so a caller that was interrupted continues with the same calls.
package jobs

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
)

// PodIndex is the name under which a Runner's cache must index pods with IndexPod.
const PodIndex = "job"

// IndexPod returns the UID of the pod's Job.
func IndexPod(pod client.Object) []string {
	return []string{pod.GetLabels()[batchv1.ControllerUidLabel]}
}

// Runner creates and follows the Jobs of one caller.
type Runner struct {
	// Client talks to the API server directly.
	Client client.Client
	// Cache is optional. When it is set, Jobs and pods are followed through it.
	Cache     client.Reader
	Namespace string
	// Owns tells the caller's Jobs from those of the same name that an earlier caller left.
	// Such a Job counts as missing, and its replacement waits until it is gone.
	Owns func(metav1.Object) bool
	// StartDeadline is how long a pod may take to start before its Job counts as Stuck.
	StartDeadline time.Duration
	Logs          LogReader
}

// Find looks up a Job by name. A Job that does not exist is Queued.
func (r Runner) Find(ctx context.Context, name string) (Run, error) {
	reader := r.Cache
	if reader == nil {
		reader = r.Client
	}
	job := &batchv1.Job{}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: name}, job); err != nil {
		return Run{}, client.IgnoreNotFound(err)
	}
	if !r.Owns(job) {
		return Run{}, nil
	}
	pod, err := r.newestPod(ctx, job)
	if err != nil {
		return Run{}, err
	}
	return Run{State: StateOf(job), Job: job, Pod: pod}, nil
}

// Ensure creates the Job unless it exists, and returns its state. It applies no start
// deadline, so the Job may wait for its pod, or stay suspended, for any length of time.
func (r Runner) Ensure(ctx context.Context, job *batchv1.Job) (Run, error) {
	run, err := r.Find(ctx, job.Name)
	if err != nil || run.State != Queued {
		return run, err
	}
	return Run{State: Running}, kube.CreateIfMissing(ctx, r.Client, job)
}

// Batch is one Job on each of several nodes.
type Batch struct {
	Nodes []string
	// Build returns a node's Job, with the same name on every call.
	Build func(node string) *batchv1.Job
	// Concurrency is how many Jobs run at once. Zero means all.
	Concurrency int
	// StopOnFailure starts no further Job once one is broken.
	StopOnFailure bool
}

// RunBatch starts as many of the batch's Jobs as it may, and returns the state of all.
//
// Jobs start in the order of the nodes. If the cache has not seen a new Job yet, that Job
// is the first to be created again, so a lagging cache cannot exceed the concurrency.
func (r Runner) RunBatch(ctx context.Context, batch Batch) (Runs, error) {
	runs, specs := make(Runs, len(batch.Nodes)), make([]*batchv1.Job, len(batch.Nodes))
	for i, node := range batch.Nodes {
		specs[i] = batch.Build(node)
		run, err := r.Find(ctx, specs[i].Name)
		if err != nil {
			return nil, err
		}
		run.Node = node
		runs[i] = r.ApplyStartDeadline(run)
	}
	if batch.StopOnFailure && len(runs.Broken()) > 0 {
		return runs, nil
	}
	running := len(runs.In(Running))
	for i, run := range runs {
		if run.State != Queued || batch.Concurrency > 0 && running >= batch.Concurrency {
			continue
		}
		if err := kube.CreateIfMissing(ctx, r.Client, specs[i]); err != nil {
			return nil, err
		}
		runs[i].State = Running
		running++
	}
	return runs, nil
}

// ApplyStartDeadline marks the run as Stuck if its pod has taken too long to start. A Job's
// activeDeadlineSeconds cannot do this: it also ends work that is merely slow, and it
// deletes the pod whose status gives the cause.
func (r Runner) ApplyStartDeadline(run Run) Run {
	if run.State != Running || run.Job == nil {
		return run
	}
	if since, pending := run.pendingSince(); pending && time.Since(since) > r.StartDeadline {
		run.State = Stuck
	}
	return run
}

// Unsuspend lets a suspended Job start.
func (r Runner) Unsuspend(ctx context.Context, run Run) error {
	return r.Client.Patch(ctx, r.reference(run), client.RawPatch(types.MergePatchType, []byte(`{"spec":{"suspend":false}}`)))
}

// Delete removes the Job and its pods, so that Ensure or RunBatch runs it again. It fails
// with a conflict if the Job has already been replaced by another of the same name.
func (r Runner) Delete(ctx context.Context, run Run) error {
	return client.IgnoreNotFound(r.Client.Delete(ctx, r.reference(run),
		client.Preconditions{UID: &run.Job.UID}, client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

// reference stands for the Job in a write, which must not decode its answer into the cache's copy.
func (r Runner) reference(run Run) *batchv1.Job {
	return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: run.Job.Name}}
}

// FinalPod returns the last pod of a finished Job, or nil if the pod was deleted. It reads
// from the API server, because the cache can show a Job as finished before it has the
// pod's report.
func (r Runner) FinalPod(ctx context.Context, run Run) (*corev1.Pod, error) {
	return r.newestLivePod(ctx, run.Job)
}

func (r Runner) newestPod(ctx context.Context, job *batchv1.Job) (*corev1.Pod, error) {
	if r.Cache == nil {
		return r.newestLivePod(ctx, job)
	}
	return listNewestPod(ctx, r.Cache, job, client.MatchingFields{PodIndex: string(job.UID)})
}

func (r Runner) newestLivePod(ctx context.Context, job *batchv1.Job) (*corev1.Pod, error) {
	return listNewestPod(ctx, r.Client, job, client.MatchingLabels{batchv1.ControllerUidLabel: string(job.UID)})
}

func listNewestPod(ctx context.Context, reader client.Reader, job *batchv1.Job, selector client.ListOption) (*corev1.Pod, error) {
	var pods corev1.PodList
	if err := reader.List(ctx, &pods, client.InNamespace(job.Namespace), selector); err != nil {
		return nil, fmt.Errorf("list the pods of Job %s: %w", job.Name, err)
	}
	var newest *corev1.Pod
	for i := range pods.Items {
		if newest == nil || newest.CreationTimestamp.Before(&pods.Items[i].CreationTimestamp) {
			newest = &pods.Items[i]
		}
	}
	return newest, nil
}
