package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func newResumeCommand(cluster *connection) *cobra.Command {
	return &cobra.Command{
		Use:   "resume [PLAN]",
		Short: "Retry the node Job that failed in the middle of the node roll, and carry on",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			plans, err := cluster.planClient()
			if err != nil {
				return err
			}
			plan, err := plans.Find(cmd.Context(), planName(args))
			if err != nil {
				return err
			}
			if err := plans.Resume(cmd.Context(), plan); err != nil {
				return markRefusal(err)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Resumed UpgradePlan %s. %s\n", plan.Name, followHint(plan.Name))
			return err
		},
	}
}

func followHint(plan string) string {
	return fmt.Sprintf("Follow it with: upgrade-manager status %s --watch", plan)
}
