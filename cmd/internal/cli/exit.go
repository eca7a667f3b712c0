// Package cli holds what the programs' command lines have in common: exit codes, one-line
// errors, signals, flags, input files, tables, logs and progress.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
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

// AnswerNo marks err as a finding rather than a failure: damaged, not eligible, images missing.
func AnswerNo(err error) error { return &exitError{ExitNo, err} }

// WrongUsage marks err as a fault in the command line.
func WrongUsage(err error) error { return &exitError{ExitUsage, err} }

// Main runs the command line and exits. The first signal asks for an orderly end; a second
// one gets the default treatment.
func Main(root *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(Execute(ctx, root))
}

// Execute runs the command line, prints any error and returns the exit code.
func Execute(ctx context.Context, root *cobra.Command) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	warnOfRepeats(root)
	// An error from before a verb runs is cobra's, about the command line.
	code := ExitUsage
	wrapVerbs(root, func(verb verbFunc) verbFunc {
		return func(cmd *cobra.Command, args []string) error {
			code = ExitFailed
			return verb(cmd, args)
		}
	})
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return ExitDone
	}
	if marked, ok := errors.AsType[*exitError](err); ok {
		code = marked.code
	} else if errors.Is(err, outfile.ErrRefused) {
		code = ExitUsage
	}
	switch {
	case code == ExitUsage:
		err = fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	case errors.Is(err, context.Canceled):
		err = errors.New("interrupted; run it again to carry on")
	}
	cmd.PrintErrf("%s: %v\n", root.Name(), err)
	return code
}

// Version returns the version that the linker set, or else the one that `go install` recorded.
func Version(linked string) string {
	if linked != "" {
		return linked
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
		return build.Main.Version
	}
	return "dev"
}
