package main

import (
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
)

func newExtractCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "extract SOURCE DIR [PATH...]",
		Short: "Copy all or some of an ISO's files into a directory",
		Long: `Copy all or some of an ISO's files into a directory, under their paths in the ISO.
Files that are there already are replaced. Nothing is written outside DIR.`,
		Example: "  isotool extract harvester.iso out bundle/harvester/images-lists",
		Args:    needArgs(-1, "SOURCE", "DIR"),
	}
	format, client := cli.AddOutputFlag(cmd), addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		source, err := client.openSource(cmd, args[0])
		if err != nil {
			return err
		}
		defer source.Close()
		var meter byteMeter
		opts := isotool.ExtractOptions{Progress: meter.set}
		for _, arg := range args[2:] {
			opts.Paths = append(opts.Paths, sourcePath(arg))
		}
		stop := showProgress(cmd, "extracting", meter.read)
		result, err := source.Extract(cmd.Context(), args[1], opts)
		stop()
		if err != nil {
			return explainPath(source, err)
		}
		return printResult(cmd, *format, result, func(out *textOutput, result isotool.Extracted) {
			for _, name := range result.Skipped {
				out.linef("Skipped %s, which is a device, pipe or socket.", name)
			}
			out.linef("Extracted %s (%s) into %s.", count(result.Files+result.Links, "file"), humanBytes(result.Bytes), args[1])
		})
	}
	return cmd
}
