package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/compare"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show what changes between two releases",
		Long: `Show the component versions and images that change between two releases.

OLD and NEW are each a SOURCE, a repo's URL or a file with one image name a line.
OLD may also be a version whose image list NEW carries. Where both sides have
archives they are indexed, once, to compare their layers.`,
		Example: "  isotool diff v1.7.1 harvester-v1.8.0-amd64.iso\n  isotool diff old.iso http://repo:8080 -o json",
		Args:    cli.NeedArgs(2, "OLD", "NEW"),
	}
	client, cacheDir, format := addClientFlags(cmd), addCacheFlag(cmd), cli.AddOutputFlag(cmd)
	noBytes := cmd.Flags().Bool("no-bytes", false, "compare names only, which needs no index")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request := compare.DiffRequest{Old: args[0], New: args[1], NamesOnly: *noBytes}
		result, err := compare.Diff(cmd.Context(), request, client.compareOptions(cmd, *cacheDir))
		if err != nil {
			return err
		}
		if result.LayersSkipped != nil {
			cmd.PrintErrln("isotool: comparing names only:", withAdvice(result.LayersSkipped))
		}
		return cli.PrintResult(cmd, *format, result.Diff, renderDiff)
	}
	return cmd
}

func renderDiff(out *cli.Table, diff api.Diff) {
	if changed := slices.DeleteFunc(slices.Clone(diff.Components), func(c api.ComponentChange) bool { return c.From == c.To }); len(changed) > 0 {
		out.Row("COMPONENT", "OLD", "NEW")
		for _, change := range changed {
			out.Row(change.Name, cmp.Or(change.From, "-"), cmp.Or(change.To, "-"))
		}
		out.Row()
	}
	if len(diff.Added)+len(diff.Removed) > 0 {
		renderImageChanges(out, diff)
		out.Row()
	}
	out.Linef("%s to %s: %s added, %d removed, %d kept. Cleanup takes %d and retains %d.", diff.From, diff.To,
		english.Plural(len(diff.Added), "image", ""), len(diff.Removed), len(diff.Kept), len(diff.Cleanup), len(diff.Retained))
	if b := diff.Bytes; b != nil {
		out.Linef("Layers: %s new (%s unpacked), %s shared, %s only in the old release.",
			cli.Bytes(b.Added), cli.Bytes(b.AddedUnpacked), cli.Bytes(b.Shared), cli.Bytes(b.Removed))
	}
}

func renderImageChanges(out *cli.Table, diff api.Diff) {
	out.Row("CHANGE", "IMAGE", "OLD", "NEW")
	retagged := map[string]bool{}
	retained := func(name string) string {
		if preload.Retained(name) {
			return " (retained)"
		}
		return ""
	}
	for _, retag := range diff.Retagged {
		retagged[retag.Repository] = true
		out.Row("retagged", retag.Repository, strings.Join(retag.From, ", ")+retained(retag.Repository), strings.Join(retag.To, ", "))
	}
	for _, name := range diff.Added {
		if repository, tag := metadata.SplitName(name); !retagged[repository] {
			out.Row("added", repository, "-", tag)
		}
	}
	for _, name := range diff.Removed {
		if repository, tag := metadata.SplitName(name); !retagged[repository] {
			out.Row("removed", repository, tag+retained(name), "-")
		}
	}
}
