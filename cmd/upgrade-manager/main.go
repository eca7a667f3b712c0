// Command upgrade-manager checks and stages a cluster, runs the UpgradePlan controller, and starts,
// follows, steers and reports on plans.
package main

import (
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
)

// version is set by the linker in release builds.
var version string

func main() { cli.Main(newRootCommand(&connection{})) }

func newRootCommand(cluster *connection) *cobra.Command {
	root := &cobra.Command{
		Use:   "upgrade-manager",
		Short: "Upgrade a Harvester cluster from an UpgradePlan",
		Long: `upgrade-manager prepares a cluster for Harvester's own upgrade, with nothing installed:
preflight, stage, audit, and then cleanup or unstage. Installed in the cluster, it takes
an UpgradePlan through the eight phases of a Harvester upgrade.

Exit codes: 0 done, 1 could not do it, 2 wrong usage, 3 the answer is no.`,
		Version: cli.Version(version),
	}
	cluster.addFlags(root)
	root.AddCommand(newRunCommand(cluster), newStartCommand(cluster), newStatusCommand(cluster), newResumeCommand(cluster), newMultusSkipCommand())
	root.AddCommand(newPauseCommand(cluster), newReleaseCommand(cluster), newAbortCommand(cluster), newReportCommand(cluster), newVersionCommand(cluster))
	root.AddCommand(newPreflightCommand(cluster))
	root.AddCommand(newStageCommand(cluster), newAuditCommand(cluster), newCleanupCommand(cluster), newUnstageCommand(cluster))
	cli.Advise(root, advice)
	return root
}
