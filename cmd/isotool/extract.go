package main

import (
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
)

func newExtractCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "extract SOURCE DIR [PATH...]",
		Short: "Copy all or some of an ISO's files into a directory",
		Long: `Copy all or some of an ISO's files into a directory, under their paths in the ISO.
The files of an earlier extraction are replaced. If any other file is in the way,
nothing is extracted. Nothing is written outside DIR.`,
		Example: "  isotool extract harvester.iso out bundle/harvester/images-lists",
		Args:    cli.NeedArgs(-1, "SOURCE", "DIR"),
	}
	format, client := cli.AddOutputFlag(cmd), addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		source, err := client.openSource(cmd, args[0])
		if err != nil {
			return err
		}
		defer source.Close()
		var meter cli.ByteMeter
		opts := isotool.ExtractOptions{Progress: meter.Set}
		for _, arg := range args[2:] {
			opts.Paths = append(opts.Paths, sourcePath(arg))
		}
		stop := cli.ShowProgress(cmd, "extracting", meter.Read)
		result, err := source.Extract(cmd.Context(), args[1], opts)
		stop()
		if err != nil {
			return explainPath(source, err)
		}
		return cli.PrintResult(cmd, *format, result, func(out *cli.Table, result isotool.Extracted) {
			for _, name := range result.Skipped {
				out.Linef("Skipped %s, which is a device, pipe, socket or unreadable link.", name)
			}
			out.Linef("Extracted %s (%s) into %s.", english.Plural(result.Files+result.Links, "file", ""), cli.Bytes(result.Bytes), args[1])
		})
	}
	return cmd
}
