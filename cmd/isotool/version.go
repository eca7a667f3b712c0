package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the linker in release builds.
var version string

type versionReport struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func programVersion() string {
	if version != "" {
		return version
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
		return build.Main.Version
	}
	return "dev"
}

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print isotool's own version",
		Args:  needArgs(0),
	}
	format := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report := versionReport{programVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		return printResult(cmd, *format, report, func(out *textOutput, report versionReport) {
			out.linef("isotool %s (%s, %s)", report.Version, report.Go, report.Platform)
		})
	}
	return cmd
}
