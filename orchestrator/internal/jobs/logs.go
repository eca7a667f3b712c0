package jobs

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	maxLogBytes = 64 << 10
	logTimeout  = 5 * time.Second
)

// LogReader returns the last lines of a container's log. The container may be empty for a
// pod that has only one. The result is empty if the kubelet does not answer, because a
// dead node must not hold up the report of its failure.
type LogReader func(ctx context.Context, pod *corev1.Pod, container string, lines int64) string

// NewLogReader reads logs through the API server.
func NewLogReader(core typedcorev1.PodsGetter) LogReader {
	return func(ctx context.Context, pod *corev1.Pod, container string, lines int64) string {
		ctx, cancel := context.WithTimeout(ctx, logTimeout)
		defer cancel()
		options := &corev1.PodLogOptions{Container: container, TailLines: &lines, LimitBytes: new(int64(maxLogBytes))}
		text, err := core.Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
		if err != nil {
			return ""
		}
		return strings.TrimSpace(string(text))
	}
}
