package main

import (
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/upgrade-manager/internal/multus"
)

// newMultusSkipCommand is run by the controller's Jobs. It is a verb because their image has no shell.
func newMultusSkipCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:       "multus-skip create|remove",
		Short:     "Create or remove the file that keeps RKE2 from redeploying Multus on this node",
		Hidden:    true,
		ValidArgs: []string{"create", "remove"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	hostRoot := cmd.Flags().String("host-root", "/host", "where the node's root is mounted")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if args[0] == "create" {
			return multus.CreateSkipFile(*hostRoot)
		}
		return multus.RemoveSkipFile(*hostRoot)
	}
	return cmd
}
