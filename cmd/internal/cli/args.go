package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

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
