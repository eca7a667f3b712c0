package main

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
)

// version is set by the linker in release builds.
var version string

type versionReport struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print isotool's own version",
		Args:  cli.NeedArgs(0),
	}
	format := cli.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report := versionReport{cli.Version(version), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		return cli.PrintResult(cmd, *format, report, func(out *cli.Table, report versionReport) {
			out.Linef("isotool %s (%s, %s)", report.Version, report.Go, report.Platform)
		})
	}
	return cmd
}
