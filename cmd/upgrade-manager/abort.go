package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/planclient"
)

func newAbortCommand(cluster *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "abort [PLAN]",
		Short: "Stop a plan where that is safe, and say what it leaves",
		Long: `Delete a plan, wait for its teardown, and say what state the cluster is left in.

Without PLAN it takes the plan that is running. It exits with 3, and changes nothing, while the
cluster or its nodes are being upgraded, if the plan has halted there, and if it has ended.
The plan's record and the logs of its failed and stopped Jobs stay, for 'report'.`,
		Args: cobra.MaximumNArgs(1),
	}
	var options planclient.AbortOptions
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "say what an abort would leave, and change nothing")
	cmd.Flags().BoolVar(&options.Force, "force", false, "give up a plan that has halted in the node roll, which leaves the cluster half upgraded")
	timeout := cmd.Flags().Duration("timeout", 15*time.Minute, "how long to wait for the teardown; 0 does not wait")
	output := cli.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout < 0 {
			return cli.WrongUsage(errors.New("--timeout must not be negative"))
		}
		plans, err := cluster.planClient()
		if err != nil {
			return err
		}
		abort, err := plans.Abort(cmd.Context(), planName(args), options)
		if err != nil {
			return markRefusal(err)
		}
		if !options.DryRun && *timeout > 0 {
			ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
			defer cancel()
			err = plans.AwaitTeardown(ctx, abort, func(waiting string) { cmd.PrintErrln("Waiting for", cli.Printable(waiting)) })
			if errors.Is(err, context.DeadlineExceeded) {
				err = fmt.Errorf("the teardown has not ended in %s; check that the manager is running, and run this again to go on waiting", *timeout)
			}
		}
		return cli.PrintVerdict(cmd, *output, abort, func(out *cli.Table, abort *planclient.Abort) { renderAbort(out, abort, options.DryRun) }, err)
	}
	return cmd
}

func renderAbort(out *cli.Table, abort *planclient.Abort, dryRun bool) {
	plan := "UpgradePlan " + abort.Plan
	if abort.Phase != "" {
		plan += " in phase " + string(abort.Phase)
	}
	switch {
	case dryRun:
		out.Linef("Aborting %s would leave this:", plan)
	case abort.TornDown:
		out.Linef("Aborted %s. This is what it leaves:", plan)
	default:
		out.Linef("Aborting %s. Its teardown is not over yet, and will leave this:", plan)
	}
	for _, line := range abort.Leaves {
		out.Linef("  %s", line)
	}
	if abort.Recorded {
		out.Linef("Its record and the logs of its failed and stopped Jobs stay: upgrade-manager report %s", abort.Plan)
	} else {
		out.Linef("No record of it was found, so `upgrade-manager report` can tell of it only until it is gone.")
	}
}
