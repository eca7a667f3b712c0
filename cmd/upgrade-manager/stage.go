package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/stage"
)

// minRate catches a forgotten unit. Below it, a release would take months.
const minRate = 1000

func newStageCommand(cluster *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stage MIRROR",
		Short: "Put the mirror's release on every node, ahead of Harvester's own upgrade",
		Long: `Load and pin the release's images on every node, and place its RKE2 and agent
archives. Nothing is installed: short-lived Jobs take isotool from the mirror.
MIRROR is the URL of an 'isotool serve' that the nodes can reach.

It can be interrupted at any moment; running it again carries on. It exits with 3
if an upgrade is running, or if the release does not fit on a node.`,
		Example: `  upgrade-manager stage http://mirror:8080 --dry-run
  upgrade-manager stage http://mirror:8080 --concurrency 2 --limit-rate 20M`,
		Args: cli.NeedArgs(1, "MIRROR"),
	}
	verb := addNodeVerbFlags(cmd, cluster)
	var options stage.Options
	flags := cmd.Flags()
	flags.BoolVar(&options.DryRun, "dry-run", false, "only tell what each node would fetch and whether that fits")
	flags.BoolVar(&options.Deep, "deep", false, "hash what the nodes hold, and replace what is damaged")
	flags.BoolVar(&options.Force, "force", false, "skip the check that this version may upgrade to the release")
	flags.Var((*cli.ByteSize)(&options.BytesPerSecond), "limit-rate", "let each node fetch at most `SIZE` a second, such as 20M")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("limit-rate") && options.BytesPerSecond < minRate {
			return fmt.Errorf("--limit-rate is %d bytes a second; give a unit, as in 20M, or leave the flag out", options.BytesPerSecond)
		}
		return nil
	}
	cmd.RunE = verb.run(func(cmd *cobra.Command, client *stage.Client) (stage.Report, error) {
		options.Scope = verb.scope
		return client.Stage(cmd.Context(), options)
	}, concludeStage)
	return cmd
}

func concludeStage(out *cli.Table, report stage.Report) {
	nodes := english.Plural(len(report.Nodes), "node", "")
	if report.DryRun {
		var total int64
		for _, node := range report.Nodes {
			total += *node.BytesToFetch
		}
		out.Linef("Nothing was changed. %s fits on %s, with %s to fetch in all.", report.Release, nodes, cli.Bytes(total))
		return
	}
	out.Linef("%s is staged on %s.", report.Release, nodes)
	for i, step := range report.NextSteps {
		out.Row()
		out.Linef("%d. %s", i+1, step.Text)
		if step.Command != "" {
			// A command is not indented, so that its here-document can be pasted.
			out.Row()
			for line := range strings.SplitSeq(step.Command, "\n") {
				out.Row(line)
			}
		}
	}
}
