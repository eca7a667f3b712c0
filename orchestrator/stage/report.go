package stage

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Report says what a call found and did. It has no nodes if the call was refused as a whole.
type Report struct {
	// Release is the mirror's release, and Running is the cluster's, if it tells.
	Release string `json:"release"`
	Running string `json:"running"`
	// From is the release whose images a cleanup removes.
	From string `json:"from,omitempty"`
	// DryRun is true if the call was to change nothing.
	DryRun bool `json:"dryRun"`
	// OK is true if the call returned no error. Otherwise Error is that error.
	OK       bool         `json:"ok"`
	Error    string       `json:"error,omitempty"`
	Nodes    []NodeResult `json:"nodes"`
	Warnings []string     `json:"warnings,omitempty"`
	// NextSteps leads from a staged cluster to an upgraded one.
	NextSteps []Step `json:"nextSteps,omitempty"`
}

// Result is the outcome on one node.
type Result string

const (
	// OK means that the work was done, or that the audit found the node staged.
	OK Result = "ok"
	// Refused means that the answer is no: the release does not fit, or the node is not staged.
	Refused Result = "refused"
	// Failed means that the node could not be reached, or that its work did not end well.
	Failed Result = "failed"
)

// NodeResult is one node's part of a Report.
type NodeResult struct {
	Name    string `json:"name"`
	Result  Result `json:"result"`
	Message string `json:"message"`
	// BytesToFetch is what the node lacked when it was measured for staging.
	BytesToFetch *int64 `json:"bytesToFetch,omitempty"`
	// Report is isotool's own, if it ran on the node.
	Report *api.NodeReport `json:"report,omitempty"`
	// Images holds a cleanup's decisions.
	Images []api.CleanupDecision `json:"images,omitempty"`
	// Log holds the last lines of a failed node's log, and LogFile names a file with all of it.
	Log     string `json:"log,omitempty"`
	LogFile string `json:"logFile,omitempty"`
}

// Step is something for the operator to do.
type Step struct {
	Text string `json:"text"`
	// Command, if there is one, is for a POSIX shell.
	Command string `json:"command,omitempty"`
}

// nodesWith returns the names of the nodes that have the result.
func (r Report) nodesWith(result Result) (names []string) {
	for _, node := range r.Nodes {
		if node.Result == result {
			names = append(names, node.Name)
		}
	}
	return names
}

// verdict returns nil only if every node is OK.
func (r Report) verdict() error {
	refused, failed := r.nodesWith(Refused), r.nodesWith(Failed)
	switch {
	case len(refused) > 0 && len(failed) > 0:
		return fmt.Errorf("%w on %s, and the work failed on %s", ErrNodesRefused, r.withCause(refused), r.withCause(failed))
	case len(refused) > 0:
		return fmt.Errorf("%w on %s", ErrNodesRefused, r.withCause(refused))
	case len(failed) > 0:
		return fmt.Errorf("%w on %s", ErrNodesFailed, r.withCause(failed))
	case len(r.Nodes) == 0:
		return errors.New("no node was looked at")
	}
	return nil
}

// withCause names the nodes, and gives the message of the first.
func (r Report) withCause(names []string) string {
	cause := r.Nodes[slices.IndexFunc(r.Nodes, func(node NodeResult) bool { return node.Name == names[0] })].Message
	if len(names) > 1 {
		cause = names[0] + ": " + cause
	}
	return fmt.Sprintf("%s (%s)", namelist.Join(names), cause)
}

func lastLines(text string, count int) string {
	lines := strings.Split(text, "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
