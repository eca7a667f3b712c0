// Package reportview lays out the report of a plan as text and as Markdown, which say the same.
package reportview

import (
	"io"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/markdown"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Write prints the report in the format.
func Write(out io.Writer, format cli.Format, report upgradeplan.Report) error {
	switch format {
	case cli.JSON:
		return cli.Print(out, format, report, "")
	case cli.Markdown:
		return writeMarkdown(out, report)
	}
	return writeText(out, report)
}

func writeText(out io.Writer, report upgradeplan.Report) error {
	table := cli.NewTable(out)
	for _, fact := range facts(report) {
		label := fact.label + ":"
		for line := range strings.Lines(fact.value) {
			table.Row(label, strings.TrimSuffix(line, "\n"))
			label = ""
		}
	}
	for _, section := range sections(report) {
		table.Row()
		table.Row(section.title)
		if len(section.rows) > 0 {
			table.Row(indent(strings.Split(strings.ToUpper(strings.Join(section.header, "\n")), "\n"))...)
		}
		for _, row := range section.rows {
			table.Row(indent(row)...)
		}
		for _, line := range section.lines {
			table.Linef("  %s", line)
		}
	}
	return table.Flush()
}

func indent(row []string) []string { return append([]string{"  " + row[0]}, row[1:]...) }

func writeMarkdown(out io.Writer, report upgradeplan.Report) error {
	var document markdown.Document
	document.Title("Upgrade report: %s", report.Plan)
	var items []string
	for _, fact := range facts(report) {
		items = append(items, fact.label+": "+strings.ReplaceAll(fact.value, "\n", " "))
	}
	document.List(items)
	for _, section := range sections(report) {
		document.Section(section.title)
		document.Table(section.header, section.rows)
		for _, line := range section.lines {
			document.Paragraph("%s", line)
		}
	}
	return document.Write(out)
}
