package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func (p *preloadCommand) takeBack(cmd *cobra.Command, n *node.Node, report *api.NodeReport) error {
	report.Verb, report.DryRun = "undo", p.options.DryRun
	client, err := p.openRepo(cmd)
	if err != nil {
		return err
	}
	result, err := n.Undo(cmd.Context(), client, node.UndoOptions{DryRun: p.options.DryRun})
	report.Changed, report.Restored, report.Kept = len(result.Removed), len(result.Restored), len(result.Kept)
	report.Images, report.Released, report.Unstaged = report.Changed+report.Restored+report.Kept, len(result.Released), len(result.Unstaged)
	report.BytesFreed, report.Message = result.BytesFreed, undoSummary(result)
	if errors.Is(err, node.ErrReleaseInstalled) {
		return cli.AnswerNo(err)
	} else if err != nil {
		return err
	}
	return cli.PrintResult(cmd, *p.format, result, renderUndo)
}

func undoSummary(result api.UndoResult) string {
	format := "removed %s (%s) and %s, gave back %s, released %s, kept %s"
	if result.DryRun {
		format = "would remove %s (%s) and %s, give back %s, release %s, keep %s"
	}
	return fmt.Sprintf(format, english.Plural(len(result.Removed), "image name", ""), cli.Bytes(result.BytesFreed),
		english.Plural(len(result.Unstaged), "staged file", ""), english.Plural(len(result.Restored), "name", ""),
		english.Plural(len(result.Released), "pin", ""), english.Plural(len(result.Kept), "name", ""))
}

func renderUndo(out *cli.Table, result api.UndoResult) {
	if len(result.Unstaged)+len(result.Removed)+len(result.Restored)+len(result.Kept) > 0 {
		out.Row("NAME", "ACTION")
		for _, name := range slices.Concat(result.Unstaged, result.Removed) {
			out.Row(name, "remove")
		}
		for _, name := range result.Restored {
			out.Row(name, "give back")
		}
		for _, kept := range result.Kept {
			out.Row(kept.Name, "keep: "+kept.Reason)
		}
		out.Row()
	}
	out.Linef("Undo of %s: %s.", result.Release, undoSummary(result))
	if result.NodeRelease == "" {
		out.Linef("Note: the node has no Harvester release file, so its release was not checked.")
	}
}
