package main

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/stage"
)

func newCleanupCommand(cluster *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cleanup MIRROR [--from VERSION] [--yes]",
		Short: "Remove the old release's images after the upgrade, and release the pins",
		Long: `Print which of the old release's images would go and which stay, and why. With
--yes, remove them, and release the pins and archives that staging left. An image
stays if any workload, VM or pod names it. MIRROR serves the new release.

It exits with 3 until every node runs the new release and no upgrade is running.`,
		Args: cli.NeedArgs(1, "MIRROR"),
	}
	verb := addNodeVerbFlags(cmd, cluster)
	var options stage.CleanupOptions
	cmd.Flags().StringVar(&options.From, "from", "", "the old `VERSION`, or all-previous (default: the one that the last upgrade recorded)")
	cmd.Flags().BoolVar(&options.Apply, "yes", false, "carry the plan out")
	// An unset shell variable must not leave the choice to us.
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("from") && strings.TrimSpace(options.From) == "" {
			return errors.New("--from is empty")
		}
		return nil
	}
	cmd.RunE = verb.run(func(cmd *cobra.Command, client *stage.Client) (stage.Report, error) {
		options.Scope = verb.scope
		return client.Cleanup(cmd.Context(), options)
	}, func(out *cli.Table, report stage.Report) {
		if report.DryRun {
			out.Linef("Nothing was changed. With --yes this cleans up after %s, and releases our pins and archives.", report.From)
			return
		}
		out.Linef("Cleaned up after %s on %s.", report.From, english.Plural(len(report.Nodes), "node", ""))
	})
	return cmd
}

// renderCleanupPlan gives each decision once, with the nodes that made it. It leaves out the
// new release's images, and the IDs that go with their names.
func renderCleanupPlan(out *cli.Table, report stage.Report) {
	type decision struct{ action, image, reason string }
	nodes := map[decision][]string{}
	for _, node := range report.Nodes {
		for _, image := range node.Images {
			if image.Reason == "in "+report.Release || strings.HasPrefix(image.Name, "sha256:") {
				continue
			}
			made := decision{"keep", image.Name, image.Reason}
			if image.Remove {
				made.action = "remove"
			}
			nodes[made] = append(nodes[made], node.Name)
		}
	}
	if len(nodes) == 0 {
		return
	}
	out.Row("ACTION", "IMAGE", "NODES", "REASON")
	for _, made := range slices.SortedFunc(maps.Keys(nodes), func(a, b decision) int {
		return cmp.Or(strings.Compare(a.action, b.action), strings.Compare(a.image, b.image), strings.Compare(a.reason, b.reason))
	}) {
		where := strings.Join(nodes[made], ",")
		if len(nodes[made]) == len(report.Nodes) && len(report.Nodes) > 1 {
			where = "all"
		}
		out.Row(made.action, made.image, where, made.reason)
	}
	out.Row()
}
