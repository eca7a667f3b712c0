package orchestrator

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	failureLogLines = 15
	maxLogBytes     = 64 << 10
	logTimeout      = 5 * time.Second
)

// diagnosis says why a Job is broken.
type diagnosis struct {
	reason, message string
	// report is empty unless isotool wrote one.
	report api.NodeReport
}

// diagnose gathers what teardown is about to delete: the pod's report or last log lines.
func (p *pass) diagnose(ctx context.Context, t task) diagnosis {
	if t.state == jobStuck {
		cause := cmp.Or(podTrouble(t.pod), "see the events of the Job")
		return diagnosis{reason: "PodNotStarted", message: fmt.Sprintf("the pod of Job %s did not start within %s: %s", t.job.Name, p.config.PodStartDeadline, cause)}
	}
	failed := jobCondition(t.job, batchv1.JobFailed)
	d := diagnosis{reason: failed.Reason, message: fmt.Sprintf("Job %s: %s", t.job.Name, cmp.Or(failed.Message, failed.Reason))}
	pod := p.finalPod(ctx, t)
	container, ended := lastEnded(pod)
	if ended == nil {
		return d
	}
	if json.Unmarshal([]byte(ended.Message), &d.report) == nil && d.report.Message != "" {
		d.message = d.report.Message
	} else if lines := cmp.Or(p.tailLog(ctx, pod.Name, container, failureLogLines), strings.TrimSpace(ended.Message)); lines != "" {
		d.message += "; its last lines:\n" + lines
	}
	return d
}

// finalPod reads a finished Job's last pod from the API server, since the cache of pods
// can lag behind that of Jobs.
func (p *pass) finalPod(ctx context.Context, t task) *corev1.Pod {
	var pods corev1.PodList
	if p.live.List(ctx, &pods, client.InNamespace(harvester.Namespace), client.MatchingLabels{batchv1.ControllerUidLabel: string(t.job.UID)}) != nil {
		return t.pod
	}
	return newestPod(pods.Items)
}

// decodeReport reads the JSON that the pod's last container left as its termination message.
func decodeReport[T any](pod *corev1.Pod) (report T, found bool) {
	_, ended := lastEnded(pod)
	found = ended != nil && json.Unmarshal([]byte(ended.Message), &report) == nil
	return report, found
}

// summary is the line with which a node verb ended, if the cache has it.
func (t task) summary() string {
	report, _ := decodeReport[api.NodeReport](t.pod)
	return report.Message
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	if pod == nil {
		return nil
	}
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// lastEnded returns the last of the pod's containers that has run; they run in order.
func lastEnded(pod *corev1.Pod) (name string, ended *corev1.ContainerStateTerminated) {
	for _, container := range containerStatuses(pod) {
		if container.State.Terminated != nil {
			name, ended = container.Name, container.State.Terminated
		}
	}
	return name, ended
}

// podTrouble says what keeps a pod from running, or is empty if nothing is known.
func podTrouble(pod *corev1.Pod) string {
	if pod == nil {
		return ""
	}
	for _, container := range containerStatuses(pod) {
		wait := container.State.Waiting
		switch {
		case wait == nil:
		case container.LastTerminationState.Terminated != nil:
			return wait.Reason + ": " + lastLine(container.LastTerminationState.Terminated.Message)
		default:
			return strings.TrimSuffix(fmt.Sprintf("image %s: %s: %s", container.Image, wait.Reason, wait.Message), ": ")
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return condition.Message
		}
	}
	return ""
}

// tailLog returns a container's last lines, or nothing if its kubelet does not answer.
func (c *controller) tailLog(ctx context.Context, pod, container string, lines int64) string {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	options := &corev1.PodLogOptions{Container: container, TailLines: &lines, LimitBytes: new(int64(maxLogBytes))}
	text, err := c.core.Pods(harvester.Namespace).GetLogs(pod, options).DoRaw(ctx)
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(text))
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}
