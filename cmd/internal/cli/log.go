package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
)

func addLogFlags(root *cobra.Command) {
	format := cli.Text
	root.PersistentFlags().Var(&format, "log-format", "write logs as text or json")
	root.PersistentFlags().BoolP("verbose", "v", false, "log every request and step")
}

// newLogger logs to stderr as the global flags ask.
func newLogger(cmd *cobra.Command) *slog.Logger {
	options := &slog.HandlerOptions{}
	if cmd.Flag("verbose").Value.String() == "true" {
		options.Level = slog.LevelDebug
	}
	if cmd.Flag("log-format").Value.String() == string(cli.JSON) {
		return slog.New(slog.NewJSONHandler(aboveBar{cmd.ErrOrStderr()}, options))
	}
	return slog.New(slog.NewTextHandler(aboveBar{cmd.ErrOrStderr()}, options))
}
