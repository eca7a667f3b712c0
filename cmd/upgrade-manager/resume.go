package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/planclient"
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
			if err := plans.Resume(cmd.Context(), plan); errors.Is(err, planclient.ErrNotResumable) {
				return cli.AnswerNo(err)
			} else if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Resumed UpgradePlan %s. %s\n", plan.Name, followHint(plan.Name))
			return err
		},
	}
}

func followHint(plan string) string {
	return fmt.Sprintf("Follow it with: upgrade-manager status %s --watch", plan)
}
