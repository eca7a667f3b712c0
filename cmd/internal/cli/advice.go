package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

// Advise adds a next step to the errors of every verb under root. The libraries know nothing of
// flags and verbs, so advise looks at an error's type and returns the step, or "" for none.
// Call it once all verbs have been added.
func Advise(root *cobra.Command, advise func(error) string) {
	wrapVerbs(root, func(verb verbFunc) verbFunc {
		return func(cmd *cobra.Command, args []string) error {
			err := verb(cmd, args)
			if err == nil {
				return nil
			}
			if advice := advise(err); advice != "" {
				return fmt.Errorf("%w; %s", err, advice)
			}
			return err
		}
	})
}

type verbFunc = func(*cobra.Command, []string) error

// wrapVerbs differs from cobra's PreRun hooks in running after its checks of flag groups.
func wrapVerbs(cmd *cobra.Command, wrap func(verbFunc) verbFunc) {
	if cmd.RunE != nil {
		cmd.RunE = wrap(cmd.RunE)
	}
	for _, child := range cmd.Commands() {
		wrapVerbs(child, wrap)
	}
}
