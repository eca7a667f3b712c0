package main

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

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
		Args:    needArgs(1, "SOURCE"),
	}
	client, format := addClientFlags(cmd), cli.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		release, err := client.openRelease(cmd, args[0])
		if err != nil {
			return err
		}
		defer release.Source().Close()
		return printResult(cmd, *format, release.Info(), printRelease)
	}
	return cmd
}

func printRelease(out *textOutput, release api.Release) {
	out.linef("Harvester %s (%s, %s ISO)", release.Version(), cmp.Or(release.Architecture, "unknown architecture"), release.Kind)
	out.row()
	for _, key := range slices.Sorted(maps.Keys(release.Release)) {
		out.row("  "+key, cmp.Or(release.Release[key], "-"))
	}
	out.row()
	out.row("GROUP", "ARCHIVE", "SIZE", "IMAGES")
	for _, archive := range release.Archives {
		size := humanBytes(archive.Size)
		if archive.Size == 0 {
			size = "missing"
		}
		out.row(archive.Group, path.Base(archive.Path), size, strconv.Itoa(len(archive.Images)))
	}
	out.row()
	switch earlier := release.UpgradeFrom; {
	case release.Kind == api.KindNetInstall:
		out.linef("A net-install ISO lacks the release's images, so no cluster can upgrade from it.")
	case len(earlier) == 0:
		out.linef("It lists the images of no earlier version.")
	case len(earlier) > upgradeFromShown:
		older := len(earlier) - upgradeFromShown
		out.linef("It lists the images of %s and %s.", strings.Join(earlier[older:], ", "), count(older, "older version"))
	default:
		out.linef("It lists the images of %s.", strings.Join(earlier, ", "))
	}
}
