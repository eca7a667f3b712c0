package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/isofolder"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/upgradepath/lookup"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// addWholeWay makes check give the whole way when its SOURCE holds several releases. Any other
// SOURCE goes to the RunE that cmd already has.
func (c *checkCommand) addWholeWay(cmd *cobra.Command, format *cli.Format) {
	cmd.Long += `

With a folder of ISOs or the URL of a mirror of several releases, --from gives
the whole way to the newest: each upgrade with its bytes and known traps. It
exits with 3 if a release on the way is missing, and otherwise with 1 if an ISO
cannot be read. --workloads is about one upgrade, so it takes no such folder,
and on a mirror it checks the newest release.`
	cmd.Example += "\n  isotool check /srv/isos --from v1.5.1 --arch amd64"
	noBytes := cmd.Flags().Bool("no-bytes", false, "leave the ISOs of a folder unindexed, and so each upgrade's new layers unknown")
	checkOne := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("workloads") {
			if len(isofolder.List(args[0])) > 0 {
				return cli.WrongUsage(fmt.Errorf("--workloads is about one upgrade, and %s is a folder of ISOs; give one of them, or leave out --workloads for the whole way", args[0]))
			}
			return checkOne(cmd, args)
		}
		if _, err := c.request(cmd); err != nil {
			return err
		}
		options := lookup.Options{Options: c.client.compareOptions(cmd, *c.cacheDir), NoIndex: *noBytes}
		path, err := lookup.Path(cmd.Context(), args[0], c.cluster, options)
		if errors.Is(err, lookup.ErrNotSeveral) {
			return checkOne(cmd, args)
		} else if err != nil {
			return err
		}
		for _, warning := range path.Warnings {
			cmd.PrintErrln("isotool: warning:", cli.Printable(warning))
		}
		return cli.PrintVerdict(cmd, *format, path, renderPath, pathVerdict(path))
	}
}

func pathVerdict(path api.UpgradePath) error {
	switch {
	case !path.Complete:
		return cli.AnswerNo(errors.New(cli.Printable(path.Summary)))
	case len(path.Unreadable) > 0:
		return fmt.Errorf("the way leaves out %s that cannot be read and may be newer; replace or remove %s",
			english.Plural(len(path.Unreadable), "ISO", ""), english.PluralWord(len(path.Unreadable), "it", "them"))
	}
	return nil
}

func renderPath(out *cli.Table, path api.UpgradePath) {
	out.Row("Way:", path.Summary)
	out.Row("Architecture:", cmp.Or(path.PathArchitecture, "not known"))
	if len(path.Hops) > 0 {
		out.Row()
		renderHops(out, path.Hops)
	}
	for _, hop := range path.Hops {
		renderTraps(out, hop)
	}
	renderLeftOut(out, "NOT USED", path.Unused)
	renderLeftOut(out, "UNREADABLE", path.Unreadable)
	if len(path.Hops) > 0 {
		out.Row()
		out.Linef("These traps are a selection. Read each release's notes too.")
		out.Linef("This compares no checksum; `isotool verify` does.")
	}
}

func renderHops(out *cli.Table, hops []api.Hop) {
	out.Row("HOP", "FROM", "TO", "ARCHIVES", "NEW LAYERS", "UNPACKED", "SOURCE")
	for i, hop := range hops {
		archives, added, unpacked, source := "not known", "not known", "not known", "MISSING"
		if hop.Available {
			archives, source = cli.Bytes(hop.ArchiveBytes), hop.Source
		}
		if hop.Layers != nil {
			added, unpacked = cli.Bytes(hop.Layers.Added), cli.Bytes(hop.Layers.AddedUnpacked)
		}
		out.Row(strconv.Itoa(i+1), hop.From, hop.To, archives, added, unpacked, source)
	}
}

func renderTraps(out *cli.Table, hop api.Hop) {
	if hop.BytesUnknown == "" && len(hop.Traps) == 0 {
		return
	}
	out.Row()
	out.Linef("%s to %s", hop.From, hop.To)
	if hop.BytesUnknown != "" {
		out.Linef("  The new layers are not known: %s.", hop.BytesUnknown)
	}
	for i, trap := range hop.Traps {
		out.Linef("  - %s", trap.Message)
		if i == len(hop.Traps)-1 || hop.Traps[i+1].Reference != trap.Reference {
			out.Linef("    %s", trap.Reference)
		}
	}
}

func renderLeftOut(out *cli.Table, heading string, list []api.LeftOut) {
	if len(list) == 0 {
		return
	}
	out.Row()
	out.Row(heading, "WHY")
	for _, item := range list {
		out.Row(item.Source, item.Reason)
	}
}
