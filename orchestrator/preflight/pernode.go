package preflight

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

// tally gathers what a check finds on each node. A node that was not looked at keeps the check from
// passing, but does not hide the faults of the others.
type tally struct {
	looked         int
	failed         bool
	faulty, faults []string
	steps          []string
	// exempt says that the check did not apply to some node.
	exempt bool
	unseen []string
	// cause says why the first of unseen was not looked at.
	cause error
}

func (t *tally) ok() { t.looked++ }

// fault records a Warn or a Fail. The sentence goes on from the node's name.
func (t *tally) fault(result Result, node, sentence, next string) {
	t.looked++
	t.failed = t.failed || result == Fail
	t.faulty, t.faults = append(t.faulty, node), append(t.faults, node+" "+sentence)
	if next != "" && !slices.Contains(t.steps, next) {
		t.steps = append(t.steps, next)
	}
}

func (t *tally) notSeen(node string, cause error) {
	if t.unseen = append(t.unseen, node); t.cause == nil {
		t.cause = cause
	}
}

// check sums the tally up. good says what holds on the nodes if nothing is wrong.
func (t *tally) check(good string) Check {
	var check Check
	switch {
	case t.cause != nil:
		check = finding.Unreadable(fmt.Errorf("not checked on %s: %w", namelist.Join(t.unseen), t.cause))
	case t.looked == 0 && t.exempt:
		return finding.Skipped("no node has anything for this check to look at")
	case t.looked == 0:
		return finding.Unreadable(errNoNodes)
	case len(t.faults) == 0:
		return finding.Passed("%s on %s", good, english.Plural(t.looked, "node", ""))
	default:
		check.Result = Warn
	}
	if t.failed {
		check.Result, check.Err = Fail, nil
	}
	check.Objects, check.Details = t.faulty, t.faults
	check.Message = joinClauses(namelist.JoinWith("; ", t.faults), check.Message)
	check.Next = joinClauses(append(t.steps, check.Next)...)
	return check
}

func joinClauses(clauses ...string) string {
	return strings.Join(slices.DeleteFunc(clauses, func(clause string) bool { return clause == "" }), "; ")
}
