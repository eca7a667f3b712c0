package main

import (
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/stage"
)

func newAuditCommand(cluster *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit MIRROR",
		Short: "Check that every node is still staged",
		Long: `Check that every node that the cluster has now holds the release's images, pins
and archives. It changes nothing on the nodes.

It exits with 3 if a node lacks any of them, and otherwise with 1 if a node could
not be looked at.`,
		Args: cli.NeedArgs(1, "MIRROR"),
	}
	verb := addNodeVerbFlags(cmd, cluster)
	deep := cmd.Flags().Bool("deep", false, "hash every layer and archive; 'stage --deep' repairs what is damaged")
	cmd.RunE = verb.run(func(cmd *cobra.Command, client *stage.Client) (stage.Report, error) {
		return client.Audit(cmd.Context(), stage.AuditOptions{Scope: verb.scope, Deep: *deep})
	}, func(out *cli.Table, report stage.Report) {
		out.Linef("Clean: %s is on %s.", report.Release, english.Plural(len(report.Nodes), "node", ""))
	})
	return cmd
}
