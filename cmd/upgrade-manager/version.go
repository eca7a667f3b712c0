package main

import (
	"cmp"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/planclient"
)

// versionTimeout keeps a cluster that does not answer from holding up this program's own version.
const versionTimeout = 5 * time.Second

type versionReport struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	// Managers is null if the cluster could not be read. ManagerError then says why.
	Managers     []planclient.Manager `json:"managers"`
	ManagerError string               `json:"managerError,omitempty"`
}

func newVersionCommand(cluster *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print this program's version, and that of the installed manager",
		Args:  cli.NeedArgs(0),
	}
	output := cli.AddOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report := versionReport{Version: cli.Version(version), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
		cluster.timeout = versionTimeout
		plans, err := cluster.planClient()
		if err == nil {
			report.Managers, err = plans.Managers(cmd.Context())
		}
		if err != nil {
			report.ManagerError = err.Error()
		}
		return cli.PrintResult(cmd, *output, report, renderVersion)
	}
	return cmd
}

func renderVersion(out *cli.Table, report versionReport) {
	out.Linef("upgrade-manager %s (%s, %s)", report.Version, report.Go, report.Platform)
	if report.ManagerError != "" {
		out.Linef("Installed manager: unknown, since the cluster could not be read: %s", report.ManagerError)
	} else if len(report.Managers) == 0 {
		out.Linef("Installed manager: none")
	}
	for _, manager := range report.Managers {
		rollout := ""
		if manager.RollingOut {
			rollout = "; earlier pods still run"
		}
		out.Linef("Installed manager: %s (%s in %s, %d of %d ready%s)",
			cmp.Or(manager.Version, "untagged"), manager.Image, manager.Namespace, manager.Ready, manager.Replicas, rollout)
	}
}
