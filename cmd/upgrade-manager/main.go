// Command upgrade-manager runs the UpgradePlan controller, and starts, shows and resumes plans.
package main

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
)

// version is set by the linker in release builds.
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Execute(ctx, newRootCommand(&connection{})))
}

func newRootCommand(cluster *connection) *cobra.Command {
	root := &cobra.Command{
		Use:   "upgrade-manager",
		Short: "Upgrade a Harvester cluster from an UpgradePlan",
		Long: `upgrade-manager takes an UpgradePlan through the eight phases of a Harvester upgrade.

Exit codes: 0 done, 1 could not do it, 2 wrong usage, 3 the answer is no.`,
		Version: cmp.Or(version, moduleVersion()),
	}
	cluster.addFlags(root)
	root.AddCommand(newRunCommand(cluster), newStartCommand(cluster), newStatusCommand(cluster), newResumeCommand(cluster), newMultusSkipCommand())
	return root
}

func moduleVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "dev"
}
