package orchestrator

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// However many Jobs run, at most logsPerRound logs are read in one progressInterval.
const (
	progressInterval = 3 * time.Second
	logsPerRound     = 6
	progressPrefix   = "progress: "
	maxProgressBytes = 200
)

// progressLines remembers the last progress line of each running pod. It is only for
// show, so a restart may lose it.
type progressLines struct {
	lastRound time.Time
	byPod     map[types.UID]progressLine
}

type progressLine struct {
	text string
	read time.Time
}

// refreshProgress reads the logs of the running pods that were read longest ago.
func (c *controller) refreshProgress(ctx context.Context, all tasks) {
	lines := &c.progress
	running := slices.DeleteFunc(all.where(jobRunning), func(t task) bool { return t.pod == nil || t.pod.Status.Phase != corev1.PodRunning })
	if len(running) == 0 || time.Since(lines.lastRound) < progressInterval {
		return
	}
	slices.SortStableFunc(running, func(a, b task) int { return lines.byPod[a.pod.UID].read.Compare(lines.byPod[b.pod.UID].read) })
	previous := maps.Clone(lines.byPod)
	lines.byPod = map[types.UID]progressLine{}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	for i, t := range running {
		line := previous[t.pod.UID]
		if i < logsPerRound && ctx.Err() == nil {
			line.read = time.Now()
			if text, found := strings.CutPrefix(c.tailLog(ctx, t.pod.Name, "", 1), progressPrefix); found {
				line.text = shorten(text, maxProgressBytes)
			}
		}
		lines.byPod[t.pod.UID] = line
	}
	lines.lastRound = time.Now()
}

// describe says what an unfinished Job is doing.
func (c *controller) describe(t task, activity string) string {
	if t.state == jobQueued {
		return "queued"
	}
	if t.pod != nil {
		if detail := cmp.Or(podTrouble(t.pod), c.progress.byPod[t.pod.UID].text); detail != "" {
			return activity + ": " + detail
		}
	}
	return activity
}
