package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/planclient"
)

func newPauseCommand(cluster *connection) *cobra.Command {
	return newPauseChangeCommand(cluster, (*planclient.Client).Pause, "Paused:", "Already paused:", &cobra.Command{
		Use:   "pause NODE...",
		Short: "Hold nodes before their drain",
		Long: `Hold nodes before their drain, until 'release' lets them go on.

When its turn comes, a paused node is cordoned, keeps its VMs, and holds up all later nodes.
It exits with 3, and pauses none, if a node's upgrade has started or the plan has ended.`,
	})
}

func newReleaseCommand(cluster *connection) *cobra.Command {
	return newPauseChangeCommand(cluster, (*planclient.Client).Release, "Released:", "Was not paused:", &cobra.Command{
		Use:   "release NODE...",
		Short: "Let paused nodes go on",
	})
}

type pauseChanger func(plans *planclient.Client, ctx context.Context, plan string, nodes ...string) (planclient.PauseChange, error)

func newPauseChangeCommand(cluster *connection, change pauseChanger, changed, unchanged string, cmd *cobra.Command) *cobra.Command {
	cmd.Args = cli.NeedArgs(-1, "NODE")
	plan := cmd.Flags().String("plan", "", "the plan's `NAME` (default: the plan that is running)")
	output := cli.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, nodes []string) error {
		plans, err := cluster.planClient()
		if err != nil {
			return err
		}
		result, err := change(plans, cmd.Context(), *plan, nodes...)
		if err != nil {
			return markRefusal(err)
		}
		return cli.PrintResult(cmd, *output, result, func(out *cli.Table, result planclient.PauseChange) {
			if len(result.Changed) > 0 {
				out.Linef("%s %s.", changed, strings.Join(result.Changed, ", "))
			}
			if same := slices.DeleteFunc(nodes, func(node string) bool { return slices.Contains(result.Changed, node) }); len(same) > 0 {
				out.Linef("%s %s.", unchanged, strings.Join(same, ", "))
			}
			if len(result.Paused) == 0 {
				out.Linef("UpgradePlan %s pauses no node.", result.Plan)
			} else {
				out.Linef("UpgradePlan %s stops before the drain of %s.", result.Plan, strings.Join(result.Paused, ", "))
			}
		})
	}
	return cmd
}
