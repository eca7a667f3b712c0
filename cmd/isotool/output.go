package main

import (
	"encoding/json"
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

// outputFormat is the value of a reporting verb's -o flag.
type outputFormat string

const (
	formatText outputFormat = "text"
	formatJSON outputFormat = "json"
)

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(value string) error {
	if format := outputFormat(value); format != formatText && format != formatJSON {
		return errors.New("use text or json")
	}
	*f = outputFormat(value)
	return nil
}

func addOutputFlag(cmd *cobra.Command) *outputFormat {
	format := formatText
	cmd.Flags().VarP(&format, "output", "o", "print the result as text or json")
	completeWith(cmd, "output", string(formatText), string(formatJSON))
	return &format
}

// completeWith offers a flag's few values to the shell.
func completeWith(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

// printResult writes result to stdout as JSON, or as the text that render gives it.
func printResult[T any](cmd *cobra.Command, format outputFormat, result T, render func(*textOutput, T)) error {
	if format == formatJSON {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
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
