package report

import (
	"fmt"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/record"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// history lists incidents of the same second in the order in which one leads to the next.
func (s *Source) history() []upgradeplan.Incident {
	history := []upgradeplan.Incident{}
	for _, pause := range s.Record.Pauses {
		history = append(history, upgradeplan.Incident{Time: pause.From, Kind: upgradeplan.IncidentPaused, Node: pause.Node})
		if !pause.Released.IsZero() {
			history = append(history, upgradeplan.Incident{Time: pause.Released, Kind: upgradeplan.IncidentReleased, Node: pause.Node})
		}
	}
	for _, retried := range s.Record.Errors {
		history = append(history, upgradeplan.Incident{Time: retried.Time, Kind: upgradeplan.IncidentError, Message: retried.Message})
	}
	for _, attempt := range s.Record.Attempts {
		kind := upgradeplan.IncidentAttemptFailed
		if attempt.Stopped {
			kind = upgradeplan.IncidentAttemptStopped
		}
		history = append(history, upgradeplan.Incident{
			Time: attempt.Ended, Kind: kind, Node: attempt.Node, Message: describe(attempt),
			Job: attempt.Job, Pod: attempt.Pod, Log: string(attempt.Log.State),
		})
	}
	halts := record.Halts(s.Plan.Status)
	for resumes := range len(halts) + 1 {
		if i := slices.IndexFunc(s.Record.Failures, func(f record.Failure) bool { return f.Resumes == resumes }); i >= 0 {
			history = append(history, upgradeplan.Incident{Time: s.Record.Failures[i].Time, Kind: upgradeplan.IncidentFailed, Message: s.Record.Failures[i].Message})
		} else if resumes < len(halts) {
			history = append(history, upgradeplan.Incident{Time: halts[resumes].Failed, Kind: upgradeplan.IncidentFailed, Message: "its cause was not recorded"})
		}
		if resumes < len(halts) {
			history = append(history, upgradeplan.Incident{Time: halts[resumes].Resumed, Kind: upgradeplan.IncidentResumed})
		}
	}
	if s.outcome() == upgradeplan.OutcomeAborted {
		history = append(history, upgradeplan.Incident{Time: s.Plan.DeletionTimestamp.UTC(), Kind: upgradeplan.IncidentAborted})
	}
	slices.SortStableFunc(history, func(a, b upgradeplan.Incident) int { return a.Time.Compare(b.Time) })
	return history
}

func describe(attempt record.Attempt) string {
	switch {
	case attempt.ExitCode == 0:
		return attempt.Message
	case attempt.Message == "":
		return fmt.Sprintf("exit code %d", attempt.ExitCode)
	}
	return fmt.Sprintf("exit code %d: %s", attempt.ExitCode, attempt.Message)
}
