package main

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// upgradeFromShown keeps the line short; an ISO lists some thirty earlier versions.
const upgradeFromShown = 6

func newInspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "inspect SOURCE",
		Short:   "Show a release's versions and archives",
		Long:    "Show a release's versions and archives. Only metadata is read, so this is instant.",
		Example: "  isotool inspect harvester-v1.8.0-amd64.iso",
		Args:    cli.NeedArgs(1, "SOURCE"),
	}
	client, format := addClientFlags(cmd), cli.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		release, err := client.openRelease(cmd, args[0])
		if err != nil {
			return err
		}
		defer release.Source().Close()
		return cli.PrintResult(cmd, *format, release.Info(), printRelease)
	}
	return cmd
}

func printRelease(out *cli.Table, release api.Release) {
	out.Linef("Harvester %s (%s, %s ISO)", release.Version(), cmp.Or(release.Architecture, "unknown architecture"), release.Kind)
	out.Row()
	for _, key := range slices.Sorted(maps.Keys(release.Release)) {
		out.Row("  "+key, cmp.Or(release.Release[key], "-"))
	}
	out.Row()
	out.Row("GROUP", "ARCHIVE", "SIZE", "IMAGES")
	for _, archive := range release.Archives {
		size := cli.Bytes(archive.Size)
		if archive.Size == 0 {
			size = "missing"
		}
		out.Row(archive.Group, path.Base(archive.Path), size, strconv.Itoa(len(archive.Images)))
	}
	out.Row()
	switch earlier := release.UpgradeFrom; {
	case release.Kind == api.KindNetInstall:
		out.Linef("A net-install ISO lacks the release's images, so no cluster can upgrade from it.")
	case len(earlier) == 0:
		out.Linef("It lists the images of no earlier version.")
	case len(earlier) > upgradeFromShown:
		older := len(earlier) - upgradeFromShown
		out.Linef("It lists the images of %s and %s.", strings.Join(earlier[older:], ", "), english.Plural(older, "older version", ""))
	default:
		out.Linef("It lists the images of %s.", strings.Join(earlier, ", "))
	}
	out.Linef("No archive was read; `isotool verify` checks them.")
}
