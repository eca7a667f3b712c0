// Package cli holds what the programs' command lines have in common: exit codes, one-line
// errors and the -o flag.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

// The exit codes.
const (
	ExitDone   = 0
	ExitFailed = 1
	ExitUsage  = 2
	ExitNo     = 3
)

type exitError struct {
	code int
	error
}

func (e *exitError) Unwrap() error { return e.error }

// AnswerNo marks err as a finding rather than a failure.
func AnswerNo(err error) error { return &exitError{ExitNo, err} }

// WrongUsage marks err as a fault in the command line.
func WrongUsage(err error) error { return &exitError{ExitUsage, err} }

// Execute runs the command line, prints any error and returns the exit code.
func Execute(ctx context.Context, root *cobra.Command) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	// An error from before a verb runs is cobra's, about the command line.
	code := ExitUsage
	root.PersistentPreRun = func(*cobra.Command, []string) { code = ExitFailed }
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return ExitDone
	}
	if marked, ok := errors.AsType[*exitError](err); ok {
		code = marked.code
	}
	switch {
	case code == ExitUsage:
		err = fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	case errors.Is(err, context.Canceled):
		err = errors.New("interrupted")
	}
	cmd.PrintErrf("%s: %v\n", root.Name(), err)
	return code
}

// Output is the value of the -o flag.
type Output struct{ JSON bool }

// AddOutputFlag gives a reporting verb its -o flag.
func AddOutputFlag(cmd *cobra.Command) *Output {
	output := &Output{}
	cmd.Flags().VarP(output, "output", "o", "print the result as text or json")
	return output
}

func (o *Output) String() string {
	if o.JSON {
		return "json"
	}
	return "text"
}

// Type implements pflag.Value.
func (*Output) Type() string { return "format" }

// Set implements pflag.Value.
func (o *Output) Set(value string) error {
	if value != "text" && value != "json" {
		return errors.New("use text or json")
	}
	o.JSON = value == "json"
	return nil
}

// Print writes the result as JSON, or else the text.
func (o *Output) Print(w io.Writer, result any, text string) error {
	if !o.JSON {
		_, err := io.WriteString(w, text)
		return err
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}
