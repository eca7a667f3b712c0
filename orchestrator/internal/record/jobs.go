package record

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobspec"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Work holds the Jobs of a plan that still exist, and their pods. They must not be changed.
type Work struct {
	Jobs []*batchv1.Job
	Pods []*corev1.Pod
}

// ReadWork leaves out what an earlier plan of the same name left, and the pods of Jobs that
// were deleted, which fail only because they are stopped.
func ReadWork(ctx context.Context, reader client.Reader, plan *upgradeplan.UpgradePlan) (Work, error) {
	options := []client.ListOption{client.InNamespace(harvester.Namespace), client.MatchingLabels{manifests.LabelPlan: kube.Name(plan.Name)}}
	var jobList batchv1.JobList
	if err := reader.List(ctx, &jobList, options...); err != nil {
		return Work{}, fmt.Errorf("list the plan's Jobs: %w", err)
	}
	var podList corev1.PodList
	if err := reader.List(ctx, &podList, options...); err != nil {
		return Work{}, fmt.Errorf("list the plan's pods: %w", err)
	}
	var work Work
	ours := map[types.UID]bool{}
	for i := range jobList.Items {
		if job := &jobList.Items[i]; metav1.IsControlledBy(job, plan) {
			work.Jobs, ours[job.UID] = append(work.Jobs, job), true
		}
	}
	for i := range podList.Items {
		if pod := &podList.Items[i]; ours[jobUID(pod)] {
			work.Pods = append(work.Pods, pod)
		}
	}
	return work, nil
}

func jobUID(pod *corev1.Pod) types.UID { return types.UID(pod.Labels[batchv1.ControllerUidLabel]) }

// Pod returns the pod of an attempt, or nil if it is gone.
func (w Work) Pod(attempt Attempt) *corev1.Pod {
	if i := slices.IndexFunc(w.Pods, func(pod *corev1.Pod) bool { return pod.UID == attempt.PodUID }); i >= 0 {
		return w.Pods[i]
	}
	return nil
}

// ObserveAttempts adds the failed pods that the record lacks, and reports whether there were any.
func (r *Record) ObserveAttempts(work Work) bool {
	known := r.knownPods(false)
	var added []Attempt
	for _, pod := range work.Pods {
		if pod.Status.Phase == corev1.PodFailed && !known[pod.UID] {
			added = append(added, newAttempt(pod))
		}
	}
	slices.SortFunc(added, func(a, b Attempt) int { return cmp.Or(a.Ended.Compare(b.Ended), strings.Compare(a.Pod, b.Pod)) })
	r.Attempts = append(r.Attempts, added...)
	excess := len(r.Attempts) - maxAttempts
	r.Attempts = slices.DeleteFunc(r.Attempts, func(attempt Attempt) bool {
		// An attempt whose pod exists would be added again, and one with a log is the way to that log.
		if excess <= 0 || attempt.Log.Kept() || work.Pod(attempt) != nil {
			return false
		}
		excess--
		r.Dropped++
		return true
	})
	return len(added) > 0
}

// observeStopped adds the selected pods that are at work, and reports whether any was new.
func (r *Record) observeStopped(work Work, stopping labels.Selector) (added bool) {
	known := r.knownPods(true)
	hasRun := func(container corev1.ContainerStatus) bool {
		return container.State.Waiting == nil || container.RestartCount > 0
	}
	for _, pod := range work.Pods {
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if ended || known[pod.UID] || !stopping.Matches(labels.Set(pod.Labels)) || !slices.ContainsFunc(jobs.ContainerStatuses(pod), hasRun) {
			continue
		}
		attempt := newAttempt(pod)
		attempt.Stopped, attempt.Ended, attempt.ExitCode, attempt.Message = true, now(), 0, ""
		r.Attempts, added = append(r.Attempts, attempt), true
	}
	return added
}

// knownPods returns the pods of the attempts that were stopped, or else of those that failed.
func (r *Record) knownPods(stopped bool) map[types.UID]bool {
	known := map[types.UID]bool{}
	for _, attempt := range r.Attempts {
		if attempt.Stopped == stopped {
			known[attempt.PodUID] = true
		}
	}
	return known
}

func newAttempt(pod *corev1.Pod) Attempt {
	attempt := Attempt{
		Job: pod.Labels[batchv1.JobNameLabel], JobUID: jobUID(pod), Node: pod.Spec.NodeName, Pod: pod.Name, PodUID: pod.UID,
		Ended: pod.CreationTimestamp.UTC(), Log: Log{State: LogUnread},
	}
	said := pod.Status.Message
	// A pod that its kubelet rejected or evicted may have no container with a time of its end.
	for _, condition := range pod.Status.Conditions {
		if changed := condition.LastTransitionTime.UTC(); changed.After(attempt.Ended) {
			attempt.Ended = changed
		}
	}
	if _, ended := jobs.LastTerminated(pod); ended != nil {
		report, _ := jobs.DecodeReport[api.NodeReport](pod)
		attempt.ExitCode = ended.ExitCode
		if !ended.FinishedAt.IsZero() {
			attempt.Ended = ended.FinishedAt.UTC()
		}
		said = cmp.Or(said, report.Message, jobs.LastLine(ended.Message), ended.Reason)
	}
	attempt.Message = clean(said, maxLineBytes)
	return attempt
}

// scripts are the Jobs with which a node's own upgrade starts.
var scripts = []jobspec.Type{manifests.PreDrain, manifests.SingleNode}

// timed are the Jobs whose times are kept.
var timed = append([]jobspec.Type{jobspec.Preload, manifests.PostDrain, jobspec.Cleanup}, scripts...)

// ObserveJobs adds the times and the bytes of the nodes' Jobs.
func (r *Record) ObserveJobs(status upgradeplan.Status, work Work) {
	nodeOfLabel := map[string]string{}
	for name := range status.NodeUpgradeStatuses {
		nodeOfLabel[kube.Name(name)] = name
	}
	podsOfJob := map[types.UID][]*corev1.Pod{}
	for _, pod := range work.Pods {
		podsOfJob[jobUID(pod)] = append(podsOfJob[jobUID(pod)], pod)
	}
	r.observeUnseen(work)
	for _, job := range work.Jobs {
		name, jobType := nodeOfLabel[job.Labels[manifests.LabelNode]], jobspec.Type(job.Labels[manifests.LabelJobType])
		if name != "" && slices.Contains(timed, jobType) && job.Status.StartTime != nil && !ptr.Deref(job.Spec.Suspend, false) {
			r.node(name).observeJob(jobType, job, podsOfJob[job.UID])
		}
	}
}

// observeUnseen finds the pods that failed and were deleted between two looks, as evicted ones are.
func (r *Record) observeUnseen(work Work) {
	seen := map[types.UID]int32{}
	for _, attempt := range r.Attempts {
		if !attempt.Stopped {
			seen[attempt.JobUID]++
		}
	}
	for _, job := range work.Jobs {
		delete(r.Unseen, job.UID)
		if job.Status.Failed > seen[job.UID] && len(r.Unseen) < maxAttempts {
			if r.Unseen == nil {
				r.Unseen = map[types.UID]string{}
			}
			r.Unseen[job.UID] = job.Name
		}
	}
}

func (n *Node) observeJob(jobType jobspec.Type, job *batchv1.Job, pods []*corev1.Pod) {
	if n.Jobs == nil {
		n.Jobs = map[jobspec.Type]Span{}
	}
	span := Span{Start: job.Status.StartTime.UTC(), End: jobs.EndOf(job).UTC()}
	n.Jobs[jobType] = span
	switch {
	case jobType == jobspec.Preload:
		n.BytesLoaded = sumReports(n.BytesLoaded, pods, func(report api.NodeReport) int64 { return report.BytesFetched })
	case jobType == jobspec.Cleanup:
		n.BytesFreed = sumReports(n.BytesFreed, pods, func(report api.NodeReport) int64 { return report.BytesFreed })
	case slices.Contains(scripts, jobType) && n.Started.IsZero():
		n.Started = span.Start
	case jobType == manifests.PostDrain && n.Drained.IsZero():
		n.Drained = span.Start
	}
}

// sumReports adds up all attempts of a Job, since each keeps what the one before it did. The sum
// never falls, so it does no harm that pods are deleted later.
func sumReports(known *int64, pods []*corev1.Pod, bytes func(api.NodeReport) int64) *int64 {
	var sum int64
	for _, pod := range pods {
		if report, found := jobs.DecodeReport[api.NodeReport](pod); found {
			sum += bytes(report)
			known = new(max(sum, ptr.Deref(known, 0)))
		}
	}
	return known
}
