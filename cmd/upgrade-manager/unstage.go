package main

import (
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/stage"
)

func newUnstageCommand(cluster *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unstage MIRROR",
		Short: "Take back what staging added to the nodes",
		Long: `Remove the images, pins and archives that staging the mirror's release added, and
nothing else. An image that a container uses stays.

It exits with 3 if an upgrade is running, if the cluster runs that release, or if
a node would lose an image that a workload or VM names.`,
		Args: cli.NeedArgs(1, "MIRROR"),
	}
	verb := addNodeVerbFlags(cmd, cluster)
	var options stage.UnstageOptions
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "only tell what it would take back")
	cmd.Flags().BoolVar(&options.Force, "force", false, "also take back the images that workloads name")
	cmd.RunE = verb.run(func(cmd *cobra.Command, client *stage.Client) (stage.Report, error) {
		options.Scope = verb.scope
		return client.Unstage(cmd.Context(), options)
	}, concludeUnstage)
	return cmd
}

func concludeUnstage(out *cli.Table, report stage.Report) {
	if report.DryRun {
		out.Linef("Nothing was changed.")
		return
	}
	keeping, changes := 0, 0
	for _, node := range report.Nodes {
		keeping += min(node.Report.Kept, 1)
		changes += node.Report.Changed + node.Report.Restored + node.Report.Released + node.Report.Unstaged
	}
	switch nodes := english.Plural(len(report.Nodes), "node", ""); {
	case keeping > 0:
		out.Linef("Some images of %s stay on %d of %s, for the reasons above. Run this again once they are free.", report.Release, keeping, nodes)
	case changes == 0:
		out.Linef("Nothing of %s was staged on %s. If another release was, give that one's mirror.", report.Release, nodes)
	default:
		out.Linef("%s is no longer staged on %s.", report.Release, nodes)
	}
}
