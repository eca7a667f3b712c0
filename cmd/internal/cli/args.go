package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

// NeedArgs requires one argument for each name, and names the first one that is missing.
// It allows at most the given number, or any number if that is negative.
func NeedArgs(most int, names ...string) cobra.PositionalArgs {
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
