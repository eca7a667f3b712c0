package nodejob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	// orphanLife is how long a Job goes on once this process no longer extends its deadline. A
	// fixed deadline would not do, since a slow link can take days.
	orphanLife     = 5 * time.Minute
	extendInterval = time.Minute

	maxLogLines = 50000
	maxLogBytes = 8 << 20
	logTimeout  = 20 * time.Second
)

// follow finishes the nodes whose Jobs have ended or cannot go on, and reports on the others.
func (b *batch) follow(ctx context.Context, runs map[string]jobs.Run) {
	b.progress.Refresh(ctx, slices.Collect(maps.Values(runs)))
	for _, n := range b.running() {
		run, exists := runs[n.job]
		if !exists {
			b.finish(n, notRun("Job %s was deleted before it ended; run this again", n.job))
			continue
		}
		if lacksImage(run.Pod) && len(n.images) > 1 {
			b.remove(ctx, n, run)
			n.job, n.images = "", n.images[1:]
			continue
		}
		result, ended := b.outcome(ctx, n, run)
		if !ended {
			b.extendDeadline(ctx, n, run.Job)
			b.tell(n, cmp.Or(b.progress.Line(run), "starting"))
			continue
		}
		if run.Pod != nil && harvester.IsReady(&n.node) {
			result.Log = b.readLog(ctx, run.Pod, maxLogLines)
		}
		if errors.Is(result.Err, errSeeLog) {
			result.Err = fmt.Errorf("the pod ended with exit code %d: %s", terminated(run.Pod).ExitCode, lastLine(result.Log))
			if b.programs[n.node.Status.NodeInfo.Architecture].dynamic {
				result.Err = fmt.Errorf("%w; the mirror's isotool is linked dynamically, so try one built with CGO_ENABLED=0", result.Err)
			}
		}
		b.remove(ctx, n, run)
		b.finish(n, result)
	}
}

// FetchError is the Result.Err of a node that did not get a working isotool from the mirror.
type FetchError struct{ Cause, Next string }

// newFetchError splits a message of bootstrap.sh, whose last clause is the next step.
func newFetchError(message string) *FetchError {
	if i := strings.LastIndex(message, "; "); i >= 0 {
		return &FetchError{Cause: message[:i], Next: message[i+2:]}
	}
	return &FetchError{Cause: message}
}

func (e *FetchError) Error() string { return strings.TrimSuffix(e.Cause+"; "+e.Next, "; ") }

// errSeeLog stands for a failure whose cause only the log can give.
var errSeeLog = errors.New("the pod failed")

func (b *batch) outcome(ctx context.Context, n *nodeRun, run jobs.Run) (result Result, ended bool) {
	switch container := terminated(run.Pod); {
	case container != nil:
		return resultOf(run.Pod, container), true
	case !harvester.IsReady(&n.node):
		return notRun("%w", ErrNotReady), true
	case run.State == jobs.Stuck, lacksImage(run.Pod):
		return notRun("the pod of Job %s did not start: %s", n.job, cmp.Or(b.lastWarning(ctx, run), jobs.PodProblem(run.Pod), "no cause was given")), true
	case run.State != jobs.Running && run.Pod != nil && run.Pod.Status.Message != "":
		return notRun("the node did not run the pod of Job %s: %s", n.job, run.Pod.Status.Message), true
	case run.State != jobs.Running:
		return notRun("the pod of Job %s was removed before it ended; run this again", n.job), true
	case b.task.Timeout > 0 && time.Since(n.started) > b.task.Timeout:
		return notRun("the node was not done after %s; check its containerd", b.task.Timeout), true
	}
	return Result{}, false
}

// resultOf reads the end of a pod's container.
func resultOf(pod *corev1.Pod, container *corev1.ContainerStateTerminated) Result {
	result := Result{ExitCode: int(container.ExitCode)}
	result.Report, _ = jobs.DecodeReport[api.NodeReport](pod)
	switch message := strings.TrimSpace(container.Message); {
	case result.ExitCode == 0:
	case pod.DeletionTimestamp != nil:
		return notRun("the pod was stopped before it ended; run this again")
	case result.Report.Message != "":
		result.Err = errors.New(result.Report.Message)
	case result.ExitCode == exitBootstrap:
		return notRun("%w", newFetchError(message))
	case container.Reason == "Unknown":
		return notRun("the pod was cut off, as when its node restarts; run this again")
	case container.Reason != "Error":
		return notRun("the pod ended early (%s); run this again", strings.TrimSuffix(container.Reason+": "+message, ": "))
	default:
		result.Err = errSeeLog
	}
	return result
}

func terminated(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	if pod == nil || len(pod.Status.ContainerStatuses) == 0 {
		return nil
	}
	return pod.Status.ContainerStatuses[0].State.Terminated
}

func lacksImage(pod *corev1.Pod) bool {
	return pod != nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(container corev1.ContainerStatus) bool {
		return container.State.Waiting != nil && container.State.Waiting.Reason == "ErrImageNeverPull"
	})
}

func lastLine(log string) string {
	return cmp.Or(log[strings.LastIndexByte(log, '\n')+1:], "it printed nothing")
}

// lastWarning returns a warning about the Job's pod, or about the Job if it has none. Only events
// tell of a volume that cannot be mounted, or of a pod that admission refused.
func (b *batch) lastWarning(ctx context.Context, run jobs.Run) string {
	subject := run.Job.UID
	if run.Pod != nil {
		subject = run.Pod.UID
	}
	var events corev1.EventList
	err := b.Client.List(ctx, &events, client.InNamespace(harvester.Namespace),
		client.MatchingFields{"involvedObject.uid": string(subject), "type": corev1.EventTypeWarning})
	if err != nil || len(events.Items) == 0 {
		return ""
	}
	return events.Items[len(events.Items)-1].Message
}

// readLog returns "" if the kubelet does not answer, because a dead node must not hold up the others.
func (b *batch) readLog(ctx context.Context, pod *corev1.Pod, lines int64) string {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	text, err := b.Core.Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("log").
		Param("tailLines", strconv.FormatInt(lines, 10)).Param("limitBytes", strconv.Itoa(maxLogBytes)).DoRaw(ctx)
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(text))
}

func (b *batch) extendDeadline(ctx context.Context, n *nodeRun, job *batchv1.Job) {
	if time.Since(n.extended) < extendInterval {
		return
	}
	patch := fmt.Appendf(nil, `{"spec":{"activeDeadlineSeconds":%d}}`, int64((time.Since(n.started) + orphanLife).Seconds()))
	if b.Client.Patch(ctx, job, client.RawPatch(types.MergePatchType, patch)) == nil {
		n.extended = time.Now()
	}
}

// remove deletes a node's Job as soon as it is of no more use. What fails here is left to the sweep.
func (b *batch) remove(ctx context.Context, n *nodeRun, run jobs.Run) {
	_ = b.Client.Delete(ctx, run.Job, client.PropagationPolicy(metav1.DeletePropagationBackground))
	if run.Pod != nil && !harvester.IsReady(&n.node) {
		_ = b.Client.Delete(ctx, run.Pod, client.GracePeriodSeconds(0))
	}
}
