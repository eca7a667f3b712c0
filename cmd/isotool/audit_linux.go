package main

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit --repo URL",
		Short: "List the release's images that this node lacks",
		Long: `List the release's images that this node lacks, holds incomplete or holds with
another ID. It changes nothing, and exits with 3 if there are any.`,
		Args: cli.NeedArgs(0),
	}
	flags := addNodeFlags(cmd)
	cmd.RunE = flags.run(flags.needRepo, func(cmd *cobra.Command, n *node.Node, report *api.NodeReport) error {
		client, err := flags.openRepo(cmd)
		if err != nil {
			return err
		}
		result, err := n.Audit(cmd.Context(), client)
		if err != nil {
			return err
		}
		report.Images, report.Faults, report.Message = result.Checked, len(result.Faults), auditSummary(result)
		for _, fault := range result.Faults {
			report.Faulty = append(report.Faulty, fault.Name)
		}
		if len(result.Faults) > 0 {
			err = cli.AnswerNo(fmt.Errorf("%s, such as %s; run 'isotool preload'", report.Message, result.Faults[0].Name))
		}
		return cli.PrintVerdict(cmd, *flags.format, result, renderAudit, err)
	})
	return cmd
}

func auditSummary(result api.AuditResult) string {
	if len(result.Faults) == 0 {
		return fmt.Sprintf("this node holds the release's %s in full", english.Plural(result.Checked, "image", ""))
	}
	return fmt.Sprintf("this node lacks %d of the release's %s", len(result.Faults), english.Plural(result.Checked, "image", ""))
}

func renderAudit(out *cli.Table, result api.AuditResult) {
	if len(result.Faults) == 0 {
		out.Linef("Clean: %s.", auditSummary(result))
		return
	}
	out.Row("IMAGE", "STATE", "DETAIL")
	for _, fault := range result.Faults {
		out.Row(fault.Name, string(fault.State), fault.Detail)
	}
}
