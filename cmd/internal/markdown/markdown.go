// Package markdown writes reports in GitHub's Markdown. Every string that it is given stays text:
// none can become markup, HTML or a link, and none can steer a terminal.
package markdown

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
)

// Document is a report under construction. The zero value is empty.
type Document struct{ blocks []string }

// Title adds the document's main heading.
func (d *Document) Title(format string, args ...any) { d.add("# " + escapef(format, args...)) }

// Section adds a heading below the title.
func (d *Document) Section(title string) { d.add("## " + escape(title)) }

// Paragraph adds prose.
func (d *Document) Paragraph(format string, args ...any) { d.add(escapef(format, args...)) }

// Strong adds a paragraph in bold.
func (d *Document) Strong(text string) { d.add("**" + escape(text) + "**") }

// List adds a bullet for each item, and nothing if there is none.
func (d *Document) List(items []string) {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = "- " + escape(item)
	}
	d.add(strings.Join(lines, "\n"))
}

// Table adds a table, and nothing if it has no rows.
func (d *Document) Table(header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	lines := []string{tableRow(header), "|" + strings.Repeat(" --- |", len(header))}
	for _, row := range rows {
		lines = append(lines, tableRow(row))
	}
	d.add(strings.Join(lines, "\n"))
}

// Write writes the document to w.
func (d *Document) Write(w io.Writer) error {
	_, err := io.WriteString(w, strings.Join(d.blocks, "\n\n")+"\n")
	return err
}

func (d *Document) add(block string) {
	if block != "" {
		d.blocks = append(d.blocks, block)
	}
}

func tableRow(cells []string) string {
	cells = slices.Clone(cells)
	for i, cell := range cells {
		cells[i] = escape(cell)
	}
	return "| " + strings.Join(cells, " | ") + " |"
}

// inline defuses what is markup anywhere in a line, and the starts of bare links. HTML's characters
// become entities, since some renderers do not let a backslash escape them.
var inline = strings.NewReplacer(
	"&", "&amp;", "<", "&lt;", ">", "&gt;",
	`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "|", `\|`, "~", `\~`, "#", `\#`, "$", `\$`,
	"://", `\://`, "www.", `www\.`, "@", `\@`,
)

// blockStart matches what is markup only at the start of a line: a list's bullet or number, or a rule.
var blockStart = regexp.MustCompile(`^(?:([-+])|(\d+)([.)](?: |$)))`)

func escape(text string) string {
	escaped := inline.Replace(strings.TrimSpace(cli.Printable(text)))
	return blockStart.ReplaceAllString(escaped, `${2}\${1}${3}`)
}

func escapef(format string, args ...any) string { return escape(fmt.Sprintf(format, args...)) }
