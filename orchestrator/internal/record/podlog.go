package record

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/redact"
)

const (
	// MaxLogBytes is the size at which a kubelet rotates a log by default, and so the most that it gives.
	MaxLogBytes = 10 << 20
	logTimeout  = 15 * time.Second
)

// PodLog is the log of a pod, without credentials.
type PodLog struct {
	Text []byte
	// Bytes is the size that the kubelet gave, and Cut reports that the middle was left out.
	Bytes int64
	Cut   bool
}

// ReadPodLog reads the logs of the pod's containers that have started, in the order in which they
// ran. A container that was restarted also gives the log of its previous run. The client is one of
// the core API group.
func ReadPodLog(ctx context.Context, core rest.Interface, pod *corev1.Pod) (PodLog, error) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	var runs []corev1.PodLogOptions
	for _, container := range jobs.ContainerStatuses(pod) {
		if container.LastTerminationState.Terminated != nil && container.RestartCount > 0 {
			runs = append(runs, corev1.PodLogOptions{Container: container.Name, Previous: true})
		}
		if container.State.Running != nil || container.State.Terminated != nil {
			runs = append(runs, corev1.PodLogOptions{Container: container.Name})
		}
	}
	text := ends{limit: MaxLogBytes}
	for _, run := range runs {
		if run.Previous {
			fmt.Fprintf(&text, "--- container %s, before its restart ---\n", run.Container)
		} else if len(runs) > 1 {
			fmt.Fprintf(&text, "--- container %s ---\n", run.Container)
		}
		stream, err := core.Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("log").
			VersionedParams(&run, scheme.ParameterCodec).Stream(ctx)
		if err != nil {
			return PodLog{}, err
		}
		_, err = io.Copy(&text, stream)
		stream.Close()
		if err != nil {
			return PodLog{}, err
		}
	}
	return PodLog{Text: []byte(redact.Text(string(text.bytes()))), Bytes: text.written, Cut: text.written > MaxLogBytes}, nil
}

// ends keeps the first quarter of its limit and the last three quarters of what is written to
// it. A script's settings are at the start of its log, and the cause of its failure at the end.
type ends struct {
	limit      int
	head, tail []byte
	written    int64
}

func (e *ends) Write(data []byte) (int, error) {
	e.written += int64(len(data))
	toHead := min(len(data), e.limit/4-len(e.head))
	e.head, e.tail = append(e.head, data[:toHead]...), append(e.tail, data[toHead:]...)
	if len(e.tail) > e.limit {
		e.tail = slices.Delete(e.tail, 0, len(e.tail)-(e.limit-len(e.head)))
	}
	return len(data), nil
}

// bytes cuts between lines, or else between words, because half a URL would not be redacted.
func (e *ends) bytes() []byte {
	if e.written <= int64(e.limit) {
		return slices.Concat(e.head, e.tail)
	}
	head, tail := e.head, e.tail[len(e.tail)-(e.limit-len(e.head)):]
	const wordEnds = " \t\r\n"
	end := bytes.LastIndexByte(head, '\n')
	if end < 0 {
		end = bytes.LastIndexAny(head, wordEnds)
	}
	start := bytes.IndexByte(bytes.TrimRight(tail, "\n"), '\n')
	if start < 0 {
		start = bytes.IndexAny(tail, wordEnds)
	}
	if start < 0 {
		start = len(tail) - 1
	}
	return slices.Concat(head[:end+1], []byte(cutMark), tail[start+1:])
}

const cutMark = "[... the middle of this log was left out ...]\n"
