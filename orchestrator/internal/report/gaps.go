package report

import (
	"fmt"
	"maps"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/record"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const unseenIncidents = "pauses, retries, the causes of earlier failures, stopped VMs and logs"

// gaps says what has happened and is not in the report, so that nobody takes an empty list for "none".
func (s *Source) gaps(report upgradeplan.Report) []string {
	gaps, status := append([]string{}, s.unread...), s.Plan.Status
	if !status.Reached(upgradeplan.Initializing) {
		return gaps
	}
	add := func(format string, args ...any) { gaps = append(gaps, fmt.Sprintf(format, args...)) }
	switch since := s.Record.Since; {
	case s.recordUnread:
		add("Without the record, %s are shown only as far as the cluster still has them.", unseenIncidents)
	case !s.Record.Stored():
		add("This plan has no record: its manager kept none, or the record was deleted. So %s are shown only as far as the cluster still has them.", unseenIncidents)
	case since != upgradeplan.Initializing:
		add("The record began in phase %s. From before that, %s are shown only as far as the cluster still had them.", since, unseenIncidents)
	}
	if report.Outcome == upgradeplan.OutcomeUnknown {
		add("How the plan ended: it was deleted without its teardown, in or after phase %s.", status.CurrentPhase)
	}
	if len(report.Checks) == 0 && status.Reached(upgradeplan.Initialized) {
		add("The checks at the start.")
	}
	if report.ISO.SHA512 == "" && status.Reached(upgradeplan.ISODownloaded) {
		add("The ISO's SHA-512.")
	}
	preloads := s.Plan.Spec.PreloadConcurrency() >= 0
	cleans := planstate.ReadCheckpoint(s.Plan).CleanupSkipReason == ""
	for _, figure := range []struct {
		name    string
		missing func(upgradeplan.NodeReport) bool
	}{
		{"The bytes loaded on", func(n upgradeplan.NodeReport) bool {
			return preloads && n.BytesLoaded == nil && !n.State.Before(upgradeplan.NodeImagePreloaded) && n.State != upgradeplan.NodeImagePreloadFailed
		}},
		{"The time of the upgrade of", func(n upgradeplan.NodeReport) bool {
			return n.Upgrade.Seconds == nil && !n.State.Before(upgradeplan.NodePreDrained)
		}},
		{"The bytes freed on", func(n upgradeplan.NodeReport) bool {
			return cleans && n.BytesFreed == nil && !n.State.Before(upgradeplan.NodeImageCleaned)
		}},
	} {
		var nodes []string
		for _, node := range report.Nodes {
			if figure.missing(node) {
				nodes = append(nodes, node.Name)
			}
		}
		if len(nodes) > 0 {
			add("%s %s.", figure.name, namelist.Join(nodes))
		}
	}
	if lost := s.lostLogs(); len(lost) > 0 {
		add("The logs of the pods %s.", namelist.Join(lost))
	}
	if unseen := slices.Compact(slices.Sorted(maps.Values(s.Record.Unseen))); len(unseen) > 0 {
		add("Some failed attempts of the Jobs %s, whose pods were deleted before they were seen.", namelist.Join(unseen))
	}
	if s.Record.Dropped > 0 {
		add("The oldest %d entries of the history, which were dropped to bound the record.", s.Record.Dropped)
	}
	return gaps
}

func (s *Source) lostLogs() (pods []string) {
	lost := slices.DeleteFunc(slices.Clone(s.Record.Attempts), func(attempt record.Attempt) bool {
		return attempt.Log.Kept() || s.Work.Pod(attempt) != nil
	})
	for _, attempt := range lost {
		pods = append(pods, attempt.Pod)
	}
	return pods
}
