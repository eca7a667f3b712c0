package jobs

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
)

// However many Jobs run, at most logsPerRefresh logs are read in one refreshInterval.
const (
	refreshInterval = 3 * time.Second
	logsPerRefresh  = 6
)

const (
	progressPrefix   = "progress: "
	maxProgressBytes = 200
)

// Progress remembers the last progress line that isotool logged in each running pod. The
// lines are only displayed, so it does no harm that a restart loses them. A Progress is not
// safe for concurrent use.
type Progress struct {
	Logs LogReader

	refreshed time.Time
	byPod     map[types.UID]progressLine
}

type progressLine struct {
	text   string
	readAt time.Time
}

// Refresh reads the logs of the running pods that were read longest ago.
func (p *Progress) Refresh(ctx context.Context, runs Runs) {
	running := slices.DeleteFunc(runs.In(Running), func(run Run) bool { return run.Pod == nil || run.Pod.Status.Phase != corev1.PodRunning })
	if len(running) == 0 || time.Since(p.refreshed) < refreshInterval {
		return
	}
	previous := p.byPod
	slices.SortStableFunc(running, func(a, b Run) int { return previous[a.Pod.UID].readAt.Compare(previous[b.Pod.UID].readAt) })
	p.byPod = map[types.UID]progressLine{}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	for i, run := range running {
		line := previous[run.Pod.UID]
		if i < logsPerRefresh && ctx.Err() == nil {
			line.readAt = time.Now()
			if text, found := strings.CutPrefix(p.Logs(ctx, run.Pod, "", 1), progressPrefix); found {
				line.text = kube.Shorten(text, maxProgressBytes)
			}
		}
		p.byPod[run.Pod.UID] = line
	}
	p.refreshed = time.Now()
}

// Describe says what an unfinished Job is doing: the activity, followed by the pod's
// problem or its last progress line.
func (p *Progress) Describe(run Run, activity string) string {
	if run.State == Queued {
		return "queued"
	}
	if run.Pod != nil {
		if detail := cmp.Or(PodProblem(run.Pod), p.byPod[run.Pod.UID].text); detail != "" {
			return activity + ": " + detail
		}
	}
	return activity
}

// Line returns the last progress line of the run's pod, or "" if none has been read.
func (p *Progress) Line(run Run) string {
	if run.Pod == nil {
		return ""
	}
	return p.byPod[run.Pod.UID].text
}
