package cli

import (
	"log/slog"

	"github.com/spf13/cobra"
)

// AddLogFlags gives a program the flags that NewLogger reads.
func AddLogFlags(root *cobra.Command) {
	format := Text
	root.PersistentFlags().Var(&format, "log-format", "write logs as text or json")
	root.PersistentFlags().BoolP("verbose", "v", false, "log every request and step")
}

// NewLogger logs to stderr as the global flags ask.
func NewLogger(cmd *cobra.Command) *slog.Logger {
	options := &slog.HandlerOptions{}
	if cmd.Flag("verbose").Value.String() == "true" {
		options.Level = slog.LevelDebug
	}
	if cmd.Flag("log-format").Value.String() == string(JSON) {
		return slog.New(slog.NewJSONHandler(aboveBar{cmd.ErrOrStderr()}, options))
	}
	return slog.New(slog.NewTextHandler(aboveBar{cmd.ErrOrStderr()}, options))
}
