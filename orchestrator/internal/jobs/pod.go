package jobs

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// DecodeReport reads the JSON that the pod's last container left as its termination
// message. The pod may be nil.
func DecodeReport[T any](pod *corev1.Pod) (report T, found bool) {
	_, ended := LastTerminated(pod)
	found = ended != nil && json.Unmarshal([]byte(ended.Message), &report) == nil
	return report, found
}

// PodProblem says what keeps a pod from running. It is empty if the pod is nil or its
// status gives no cause.
func PodProblem(pod *corev1.Pod) string {
	if pod == nil {
		return ""
	}
	for _, container := range ContainerStatuses(pod) {
		wait := container.State.Waiting
		switch {
		case wait == nil:
		case container.LastTerminationState.Terminated != nil:
			return wait.Reason + ": " + LastLine(container.LastTerminationState.Terminated.Message)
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

// ContainerStatuses lists the pod's containers in the order in which they run.
func ContainerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	if pod == nil {
		return nil
	}
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// LastTerminated returns the last of the pod's containers that has ended, if any has.
func LastTerminated(pod *corev1.Pod) (name string, ended *corev1.ContainerStateTerminated) {
	for _, container := range ContainerStatuses(pod) {
		if container.State.Terminated != nil {
			name, ended = container.Name, container.State.Terminated
		}
	}
	return name, ended
}

// LastLine returns the last line that is not blank.
func LastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}
