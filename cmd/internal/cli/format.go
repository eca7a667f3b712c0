package cli

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/cobra"
)

// Format is the value of a flag that chooses how a result is printed.
type Format string

// The formats.
const (
	Text Format = "text"
	JSON Format = "json"
	// Markdown is offered only by AddReportOutputFlag.
	Markdown Format = "markdown"
)

// AddOutputFlag gives a reporting verb its -o flag.
func AddOutputFlag(cmd *cobra.Command) *Format {
	format := Text
	cmd.Flags().VarP(&format, "output", "o", "print the result as text or json")
	CompleteWith(cmd, "output", string(Text), string(JSON))
	return &format
}

// AddReportOutputFlag is AddOutputFlag for a verb that can also print Markdown.
func AddReportOutputFlag(cmd *cobra.Command) *Format {
	return (*Format)(addChoiceFlag(cmd, "output", "o", "print the report in this form", []string{string(Text), string(JSON), string(Markdown)}))
}

// CompleteWith offers a flag's few values to the shell.
func CompleteWith(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

func (f *Format) String() string { return string(*f) }

// Type implements pflag.Value.
func (*Format) Type() string { return "format" }

// Set implements pflag.Value.
func (f *Format) Set(value string) error {
	if format := Format(value); format != Text && format != JSON {
		return errors.New("use text or json")
	}
	*f = Format(value)
	return nil
}

// Print writes the result as JSON, or else the text.
func Print[T any](w io.Writer, format Format, result T, text string) error {
	if format == Text {
		_, err := io.WriteString(w, text)
		return err
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}
