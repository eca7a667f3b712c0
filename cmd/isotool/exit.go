package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
	exitNo     = 3
)

// exitError is an error that knows its exit code.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string { return e.err.Error() }
func (e *exitError) Unwrap() error { return e.err }

// answerNo marks err as a finding rather than a failure: damaged, not eligible, images missing.
func answerNo(err error) error { return &exitError{exitNo, err} }

// wrongUsage marks err as a fault in the command line.
func wrongUsage(err error) error { return &exitError{exitUsage, err} }

// classifyErrors gives every verb's own errors an exit code. What stays unclassified
// came from cobra before the verb ran, and so is wrong usage.
func classifyErrors(cmd *cobra.Command) {
	if verb := cmd.RunE; verb != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			err := verb(cmd, args)
			if _, classified := errors.AsType[*exitError](err); err == nil || classified {
				return err
			}
			return &exitError{exitFailed, err}
		}
	}
	for _, child := range cmd.Commands() {
		classifyErrors(child)
	}
}

// reportError prints err for a person and returns the exit code.
func reportError(cmd *cobra.Command, err error) int {
	if err == nil {
		return exitDone
	}
	code := exitUsage
	if classified, ok := errors.AsType[*exitError](err); ok {
		code = classified.code
	}
	message := err.Error()
	switch {
	case code == exitUsage:
		message = fmt.Sprintf("%s; see '%s --help'", message, cmd.CommandPath())
	case errors.Is(err, context.Canceled):
		message = "interrupted; run it again to carry on"
	}
	cmd.PrintErrln("isotool:", message)
	return code
}

// needArgs accepts between the number of names and most arguments, and names the first
// one that is missing. A negative most sets no upper bound.
func needArgs(most int, names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing", names[len(args)])
		case most >= 0 && len(args) > most:
			return fmt.Errorf("unexpected argument %q", args[most])
		}
		return nil
	}
}
