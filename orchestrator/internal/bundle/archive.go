// Package bundle packs what a support case needs to know of a plan into a .tar.gz. It never reads
// a Secret, and every file passes through package redact.
package bundle

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/redact"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/report"
)

// mark is the comment in a bundle's gzip header.
const mark = "upgrade-manager report bundle"

// Recognize reports whether the file starts as Write starts a bundle.
func Recognize(file io.Reader) bool {
	packed, err := gzip.NewReader(file)
	return err == nil && packed.Comment == mark
}

const readme = `This is the record of the UpgradePlan %s, collected at %s.

report.*           the report
objects/           the plan, its objects, and the parts of the cluster that an upgrade depends on
events/            the events of the plan, of the nodes and of the namespace harvester-system
logs/failed/       the log of each failed attempt of a Job
logs/stopped/      the log of each attempt that was stopped, as by an abort
logs/pods/         the logs of the plan's other pods that still exist
logs/manager/      the logs of the manager
not-collected.txt  what is missing, and why

No Secret was read. Credentials in URLs, tokens, private keys and values with names such as
"password" are replaced by %s. A secret that a script printed with no such name cannot be
recognised, so read the logs before you pass them on.
`

// archive is a bundle that is being written. It holds one file in memory at a time.
type archive struct {
	*report.Source
	tar *tar.Writer
	now time.Time
	// err is the first failed write, after which nothing more is written.
	err     error
	missing []string
}

// Write writes the bundle, with the reports as further files by their names. It goes on after what
// it cannot read, and returns a sentence for each such thing.
func Write(ctx context.Context, out io.Writer, source *report.Source, reports map[string][]byte) (missing []string, err error) {
	packed := gzip.NewWriter(out)
	packed.Comment = mark
	a := &archive{Source: source, tar: tar.NewWriter(packed), now: time.Now().UTC().Truncate(time.Second)}
	a.add("README.txt", fmt.Appendf(nil, readme, source.Plan.Name, a.now.Format(time.RFC3339), redact.Mark))
	for _, name := range slices.Sorted(maps.Keys(reports)) {
		a.add(name, reports[name])
	}
	a.addObjects(ctx)
	a.addEvents(ctx)
	a.addLogs(ctx)
	var list strings.Builder
	for _, line := range a.missing {
		list.WriteString(line + "\n")
	}
	a.add("not-collected.txt", []byte(list.String()))
	return a.missing, errors.Join(ctx.Err(), a.err, a.tar.Close(), packed.Close())
}

// add takes content that has no credentials.
func (a *archive) add(name string, content []byte) {
	if a.err == nil {
		a.err = a.tar.WriteHeader(&tar.Header{
			Name: path.Join(a.Plan.Name+"-report", path.Clean("/"+name)), Mode: 0o644, Size: int64(len(content)), ModTime: a.now,
		})
	}
	if a.err == nil {
		_, a.err = a.tar.Write(content)
	}
}

func (a *archive) couldNotCollect(what string, err error) {
	a.missing = append(a.missing, redact.Text(fmt.Sprintf("%s: %v", what, err)))
}
