package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
)

const notKnown = "not known"

func renderPreflight(out *cli.Table, report preflight.Report) {
	out.Linef("Harvester %s", fromAndTo(report))
	out.Row()
	// What needs attention comes last, next to the verdict.
	out.Row("CHECK", "RESULT", "FINDING")
	for _, result := range []preflight.Result{preflight.Pass, preflight.Skipped, preflight.Warn, preflight.Fail} {
		for _, check := range report.With(result) {
			out.Row(check.ID, string(check.Result), check.Message)
			for _, detail := range furtherDetails(check) {
				out.Row("", "", detail)
			}
			if check.Next != "" {
				out.Row("", "", "Next: "+check.Next)
			}
		}
	}
	out.Row()
	if len(report.Nodes) > 0 {
		out.Row("NODE", "TO FETCH", "DISK NEEDED", "ROOM", "IN USE")
		for _, node := range report.Nodes {
			out.Row(nodeCells(node)...)
		}
		out.Row()
	}
	for _, sentence := range verdictSentences(report) {
		out.Row(sentence)
	}
}

// furtherDetails gives the reasons for the objects that a check's message only names. Like the
// message, it stops at ten.
func furtherDetails(check preflight.Check) []string {
	first := slices.Clone(check.Details[:min(len(check.Details), 10)])
	return slices.DeleteFunc(first, func(detail string) bool { return strings.Contains(check.Message, detail) })
}

func fromAndTo(report preflight.Report) string {
	return cmp.Or(report.Version, "of an unknown version") + " to " + cmp.Or(report.Target.Version, "an unknown release")
}

// nodeCells gives a node's name, bytes to fetch, disk space needed, room and disk use.
func nodeCells(node preflight.Node) []string {
	fetch, needed, room, inUse := notKnown, notKnown, "not measured", "not measured"
	if needs := node.Needs; needs != nil {
		fetch, needed = needs.Describe(needs.Fetch), needs.Describe(needs.Total())
	}
	if disk := node.Disk; disk != nil {
		room = fmt.Sprintf("%s below %d%%", cli.Bytes(disk.Room), disk.ThresholdPercent)
		inUse = cli.Bytes(disk.Used) + " of " + cli.Bytes(disk.Capacity)
	}
	return []string{node.Name, fetch, needed, room, inUse}
}

// verdictSentences gives the verdict first. A go that skipped anything says so in the same sentence.
func verdictSentences(report preflight.Report) []string {
	skipped := countedIDs(report, preflight.Skipped, "skipped")
	var sentences []string
	switch {
	case report.Verdict == preflight.NoGo:
		sentences = []string{"No go: " + countedIDs(report, preflight.Fail, "failed") + "."}
		if skipped != "" {
			sentences = append(sentences, skipped+".")
		}
	case report.Verdict == preflight.Incomplete:
		sentences = []string{"Incomplete: no check failed, but some could not read what they need; " + skipped + "."}
	case skipped != "":
		sentences = []string{"Go, as far as it was checked; " + skipped + "."}
	default:
		sentences = []string{fmt.Sprintf("Go: all %d checks ran, and none failed.", len(report.Checks))}
	}
	if warned := countedIDs(report, preflight.Warn, "warned"); warned != "" {
		sentences = append(sentences, warned+".")
	}
	return sentences
}

// countedIDs gives a clause such as "2 checks failed (disk, version)", or "" if there is no such check.
func countedIDs(report preflight.Report, result preflight.Result, verb string) string {
	var ids []string
	for _, check := range report.With(result) {
		ids = append(ids, check.ID)
	}
	if len(ids) == 0 {
		return ""
	}
	return fmt.Sprintf("%s %s (%s)", english.Plural(len(ids), "check", ""), verb, strings.Join(ids, ", "))
}
