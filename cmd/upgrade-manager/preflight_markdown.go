package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/markdown"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// preflightMarkdown is the report for a change board, which has not seen the command or the cluster.
func preflightMarkdown(report preflight.Report, apiServer string, now time.Time) *markdown.Document {
	d := &markdown.Document{}
	d.Title("Upgrade of Harvester %s", fromAndTo(report))
	sentences := verdictSentences(report)
	d.Strong(sentences[0])
	d.List(sentences[1:])
	d.Table([]string{"Subject", "Value"}, [][]string{
		{"Checked at", now.UTC().Format("2006-01-02 15:04 MST")},
		{"Cluster", httpio.RedactURL(apiServer)},
		{"From", cmp.Or(report.Version, notKnown)},
		{"To", cmp.Or(report.Target.Version, notKnown)},
		{"Architecture", cmp.Or(report.Target.Architecture, notKnown)},
		{"Mirror", report.Target.Mirror},
		{"ISO checksum", describeChecksum(report.Target.Checksum)},
	})
	addFindings(d, report)
	addChanges(d, report.Target)
	addNodes(d, report.Nodes)
	addVMs(d, report)
	addChecks(d, report)
	return d
}

func describeChecksum(sum *api.ChecksumStatus) string {
	switch {
	case sum == nil:
		return notKnown
	case sum.State == api.ChecksumVerified:
		return "verified: SHA-512 " + sum.Actual
	case sum.State == api.ChecksumMismatch:
		return "mismatch: the SHA-512 is " + sum.Actual + ", not " + sum.Expected
	case sum.State == api.ChecksumComputed:
		return "computed, but not compared with a published sum: SHA-512 " + sum.Actual
	}
	return string(sum.State) + ": the ISO has not been compared with a published sum"
}

// addFindings names every object at fault, whereas a check's message stops at ten.
func addFindings(d *markdown.Document, report preflight.Report) {
	for _, check := range slices.Concat(report.With(preflight.Fail), report.With(preflight.Warn)) {
		kind := "Warning: "
		if check.Result == preflight.Fail {
			kind = "Failed: "
		}
		d.Section(kind + check.ID)
		d.Paragraph("%s", check.Message)
		if faults := check.Details; len(faults) > 0 && !slices.Equal(faults, []string{check.Message}) {
			d.List(faults)
		} else if len(check.Objects) > 1 {
			d.List(check.Objects)
		}
		if check.Next != "" {
			d.Paragraph("Next: %s", check.Next)
		}
	}
}

func addChanges(d *markdown.Document, target *preflight.Target) {
	d.Section("What changes")
	if target.Version == "" {
		d.Paragraph("This is not known, since the mirror did not give its release.")
		return
	}
	changes := target.Changes
	var rows [][]string
	for _, component := range changes.Components {
		// The release file has this key among those of its components, but nothing is installed by it.
		if component.Name != "minUpgradableVersion" {
			rows = append(rows, []string{component.Name, cmp.Or(component.From, notKnown), cmp.Or(component.To, "none")})
		}
	}
	d.Table([]string{"Component", "From", "To"}, rows)
	if slices.ContainsFunc(changes.Components, func(component api.ComponentChange) bool { return component.From == "" }) {
		d.Paragraph("Most old versions are known only if the mirror serves the cluster's release too.")
	}
	if !changes.ImagesCompared {
		d.Paragraph("The images were not compared, since the mirror gave no image list for the cluster's version.")
		return
	}
	d.Paragraph("The release adds %s, drops %d and keeps %d.", english.Plural(len(changes.Added), "image", ""), len(changes.Removed), changes.Kept)
}

func addNodes(d *markdown.Document, nodes []preflight.Node) {
	d.Section("Nodes")
	if len(nodes) == 0 {
		d.Paragraph("No node was measured.")
		return
	}
	var rows [][]string
	for _, node := range nodes {
		rows = append(rows, nodeCells(node))
	}
	d.Table([]string{"Node", "To fetch", "Disk needed", "Room", "In use"}, rows)
	d.Paragraph("Room is what fits below the disk use at which the node starts to remove unused images.")
	if slices.ContainsFunc(nodes, func(node preflight.Node) bool { return node.Needs != nil && !node.Needs.Exact }) {
		d.Paragraph(`"At most" marks an upper bound, since a node's status names only its 50 largest images. Exact figures take --on-nodes.`)
	}
}

// addVMs tells a cluster that runs no VM from one whose VMs could not be read.
func addVMs(d *markdown.Document, report preflight.Report) {
	d.Section("Virtual machines")
	for _, check := range report.With(preflight.Skipped) {
		if check.ID == "vm-stops" {
			d.Paragraph("It is not known which VMs will stop or move: %s.", check.Message)
			return
		}
	}
	if len(report.VMs) == 0 {
		d.Paragraph("No VM is running.")
		return
	}
	var stopping, moving [][]string
	for _, vm := range report.VMs {
		node := cmp.Or(vm.Node, "none yet")
		if vm.Fate == preflight.Stop {
			stopping = append(stopping, []string{vm.Name, node, "stops, since it " + vm.Reason})
		} else {
			moving = append(moving, []string{vm.Name, node, "moves to another node, and keeps running"})
		}
	}
	d.Paragraph("Of %s, %d will stop and %d will move.", english.Plural(len(report.VMs), "running VM", ""), len(stopping), len(moving))
	d.Table([]string{"VM", "Node", "When its node is upgraded"}, append(stopping, moving...))
}

func addChecks(d *markdown.Document, report preflight.Report) {
	d.Section("Checks")
	var rows [][]string
	for _, check := range report.Checks {
		rows = append(rows, []string{check.ID, string(check.Result), check.Message})
	}
	d.Table([]string{"Check", "Result", "Finding"}, rows)

	d.Section("Not checked")
	var unchecked []string
	for _, check := range report.With(preflight.Skipped) {
		unchecked = append(unchecked, check.ID+": "+check.String())
	}
	d.List(append(unchecked, "No check looks inside a VM, at the hardware, or at the release's notes."))
}
