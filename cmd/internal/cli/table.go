package cli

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
)

// PrintResult writes result to stdout as JSON, or as the text that render gives it.
func PrintResult[T any](cmd *cobra.Command, format Format, result T, render func(*Table, T)) error {
	if format == JSON {
		return Print(cmd.OutOrStdout(), format, result, "")
	}
	out := NewTable(cmd.OutOrStdout())
	render(out, result)
	return out.Flush()
}

// PrintVerdict is PrintResult for a verb that may have failed or answered no. It returns
// verdict unless the printing fails, since nobody has seen the answer then.
func PrintVerdict[T any](cmd *cobra.Command, format Format, result T, render func(*Table, T), verdict error) error {
	if err := PrintResult(cmd, format, result, render); err != nil {
		return err
	}
	return verdict
}

// Table lines up neighbouring rows in columns. It keeps the first write error for Flush.
type Table struct {
	columns *tabwriter.Writer
	err     error
}

// NewTable returns a Table that writes to w.
func NewTable(w io.Writer) *Table {
	return &Table{columns: tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
}

// Row writes one row, with each cell made Printable. A row without cells is a blank line,
// after which the columns start afresh.
func (t *Table) Row(cells ...string) {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		safe[i] = Printable(cell)
	}
	if t.err == nil {
		_, t.err = io.WriteString(t.columns, strings.Join(safe, "\t")+"\n")
	}
}

// Linef writes one line of prose.
func (t *Table) Linef(format string, args ...any) { t.Row(fmt.Sprintf(format, args...)) }

// Flush writes what is buffered.
func (t *Table) Flush() error { return errors.Join(t.err, t.columns.Flush()) }

// Printable quotes text that holds control characters, which could steer the terminal or reorder
// the line. Names and messages come from ISOs, clusters and the logs of Jobs.
func Printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
		return strconv.Quote(text)
	}
	return text
}

// PrintableLines makes each line of a longer text Printable, and keeps the line ends.
func PrintableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	return strings.Join(lines, "\n")
}

// Bytes formats a size such as 1.5 GiB.
func Bytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
