package planclient

import (
	"context"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/bundle"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/report"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Record is what the cluster knows of one plan. Nothing that it gives out holds credentials.
type Record struct {
	Report upgradeplan.Report
	source *report.Source
}

// Record reads the record of a plan, which may have been deleted. The name may also be the plan's
// UID. If it is empty, Record takes the plan that is running, or else the newest.
func (c *Client) Record(ctx context.Context, name string) (*Record, error) {
	source, err := report.Read(ctx, report.Cluster{Reader: c.api, Core: c.core}, name)
	switch {
	case err != nil:
		return nil, harvester.ExplainMissingKind(err)
	case source == nil && name == "":
		return nil, ErrNoPlan
	case source == nil:
		return nil, fmt.Errorf("the cluster has no UpgradePlan %s, and no record of one; leave out the name for the newest plan", name)
	}
	return &Record{Report: source.Report(time.Now()), source: source}, nil
}

// FailedLog is the log of one attempt of a Job that failed or was stopped.
type FailedLog struct {
	Job, Pod, Node string
	Text           []byte
	// Stopped reports that the pod still ran when the controller deleted its Job.
	Stopped bool
}

// FailedLogs yields the log of each such attempt, the oldest first. It yields an error in place
// of the Text of a log that is not to be had, and goes on.
func (r *Record) FailedLogs(ctx context.Context) iter.Seq2[FailedLog, error] {
	return func(yield func(FailedLog, error) bool) {
		for _, attempt := range r.source.Record.Attempts {
			text, err := r.source.Log(ctx, attempt)
			if !yield(FailedLog{Job: attempt.Job, Pod: attempt.Pod, Node: attempt.Node, Text: text, Stopped: attempt.Stopped}, err) {
				return
			}
		}
	}
}

// UnlistedAttempts returns an error if pods may have failed of which FailedLogs yields nothing.
func (r *Record) UnlistedAttempts() error { return r.source.UnlistedAttempts() }

// WriteBundle writes a .tar.gz with the objects, events and logs that a support case needs, and
// with the given reports under their file names. It returns a sentence for each thing that it
// could not collect.
func (r *Record) WriteBundle(ctx context.Context, out io.Writer, reports map[string][]byte) (missing []string, err error) {
	return bundle.Write(ctx, out, r.source, reports)
}

// IsBundle reports whether WriteBundle wrote the file. It reads only the start.
func IsBundle(file io.Reader) bool { return bundle.Recognize(file) }
