package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
)

// printResult writes result to stdout as JSON, or as the text that render gives it.
func printResult[T any](cmd *cobra.Command, format cli.Format, result T, render func(*textOutput, T)) error {
	if format == cli.JSON {
		return cli.Print(cmd.OutOrStdout(), format, result, "")
	}
	out := newTextOutput(cmd.OutOrStdout())
	render(out, result)
	return out.flush()
}

// textOutput lines up neighbouring rows in columns, and keeps the first write error for flush.
type textOutput struct {
	columns *tabwriter.Writer
	err     error
}

func newTextOutput(w io.Writer) *textOutput {
	return &textOutput{columns: tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
}

// row writes one row of a table. A row without cells is a blank line, which ends the table.
func (o *textOutput) row(cells ...string) {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		safe[i] = printable(cell)
	}
	if o.err == nil {
		_, o.err = io.WriteString(o.columns, strings.Join(safe, "\t")+"\n")
	}
}

// linef writes one line of prose.
func (o *textOutput) linef(format string, args ...any) { o.row(fmt.Sprintf(format, args...)) }

func (o *textOutput) flush() error { return errors.Join(o.err, o.columns.Flush()) }

// printable quotes text that would otherwise steer the terminal; names come from the ISO.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}

func humanBytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// count gives "1 image" or "3 images".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}
