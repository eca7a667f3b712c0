package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
)

func newCatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cat SOURCE PATH",
		Short:   "Write one file of an ISO to stdout",
		Example: "  isotool cat harvester.iso harvester-release.yaml",
		Args:    cli.NeedArgs(2, "SOURCE", "PATH"),
	}
	client := addClientFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		source, err := client.openSource(cmd, args[0])
		if err != nil {
			return err
		}
		defer source.Close()
		file, err := source.OpenFile(cmd.Context(), sourcePath(args[1]))
		if err != nil {
			return explainPath(source, err)
		}
		defer file.Close()
		_, err = io.Copy(cmd.OutOrStdout(), file)
		return err
	}
	return cmd
}
