package record

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
)

// The limits of the stored logs, in compressed bytes. A ConfigMap holds at most 1 MiB, and all
// of them take room in etcd.
const (
	maxStoredLogBytes  = 900 << 10
	maxStoredPlanBytes = 16 << 20
	maxStoredLogs      = 300
)

const logKey = "log.gz"

func logName(attempt Attempt) string {
	name := "upgrade-log-" + string(attempt.PodUID)
	if attempt.Stopped {
		name += "-stopped"
	}
	return name
}

// packLog compresses a log, and leaves out as much of its middle as it must to fit a ConfigMap.
func packLog(log PodLog) ([]byte, Log) {
	packed, text, state := pack(log.Text), log.Text, LogWhole
	for len(packed) > maxStoredLogBytes {
		shorter := ends{limit: int(0.95 * float64(len(text)) * maxStoredLogBytes / float64(len(packed)))}
		_, _ = shorter.Write(log.Text) // It does not fail.
		text, log.Cut = shorter.bytes(), true
		packed = pack(text)
	}
	if log.Cut {
		state = LogCut
	}
	return packed, Log{State: state, Bytes: log.Bytes, StoredBytes: len(packed)}
}

// storeLog stores the log of one of the record's attempts, and drops others to make room for it.
func (r *Record) storeLog(ctx context.Context, writer client.Writer, attempt *Attempt, log PodLog) error {
	packed, stored := packLog(log)
	for victim := r.logToDrop(len(packed)); victim != nil; victim = r.logToDrop(len(packed)) {
		// An abort can stop a pod on every node, and those must not push out the logs of failures.
		if attempt.Stopped && !victim.Stopped {
			attempt.Log = Log{State: LogDropped, Bytes: stored.Bytes}
			return nil
		}
		if err := deleteConfigMap(ctx, writer, r.Plan.UID, logName(*victim)); err != nil {
			return err
		}
		victim.Log = Log{State: LogDropped, Bytes: victim.Log.Bytes}
	}
	if err := kube.CreateIfMissing(ctx, writer, configMap(r.Plan, logName(*attempt), partLog, logKey, packed)); err != nil {
		return err
	}
	attempt.Log = stored
	return nil
}

// logToDrop returns nil if there is room for another log of this size. Otherwise it prefers the log
// of a stopped pod, and then the oldest of a Job that failed again, so that every Job keeps its last log.
func (r *Record) logToDrop(size int) *Attempt {
	var kept []*Attempt
	last := map[string]*Attempt{}
	for i := range r.Attempts {
		attempt := &r.Attempts[i]
		last[attempt.Job] = attempt
		if attempt.Log.Kept() {
			kept, size = append(kept, attempt), size+attempt.Log.StoredBytes
		}
	}
	if len(kept) < maxStoredLogs && size <= maxStoredPlanBytes {
		return nil
	}
	if i := slices.IndexFunc(kept, func(attempt *Attempt) bool { return attempt.Stopped }); i >= 0 {
		return kept[i]
	}
	return kept[max(0, slices.IndexFunc(kept, func(attempt *Attempt) bool { return last[attempt.Job] != attempt }))]
}

// ReadLog returns the stored log of an attempt, or else that of its pod.
func ReadLog(ctx context.Context, reader client.Reader, core rest.Interface, work Work, attempt Attempt) ([]byte, error) {
	// The log may be stored although the record does not say so yet.
	text, _, err := readPacked(ctx, reader, logName(attempt), logKey)
	if err == nil {
		return text, nil
	}
	switch pod := work.Pod(attempt); {
	case pod != nil:
		log, err := ReadPodLog(ctx, core, pod)
		return log.Text, err
	case !apierrors.IsNotFound(err):
		return nil, err
	case attempt.Log.State == LogDropped:
		return nil, errors.New("it was dropped to make room for other logs")
	case attempt.Log.Problem != "":
		return nil, fmt.Errorf("it could not be read before its pod was deleted: %s", attempt.Log.Problem)
	case attempt.Log.Kept():
		return nil, fmt.Errorf("ConfigMap %s, which held it, was deleted", logName(attempt))
	}
	return nil, errors.New("its pod was deleted before it was read")
}
