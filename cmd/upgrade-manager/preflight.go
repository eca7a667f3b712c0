package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
)

func newPreflightCommand(cluster *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "preflight MIRROR",
		Short: "Tell whether the upgrade to a mirror's release will work",
		Long: `Tell whether the upgrade to a mirror's release will work, with Harvester's Upgrade button or a plan.

MIRROR is the URL of an 'isotool serve'. It only reads the cluster, unless --on-nodes is given.
A check that cannot read what it needs is skipped, and named. It exits with 3 if a check fails.`,
		Example: `  upgrade-manager preflight http://mirror:8080
  upgrade-manager preflight http://mirror:8080 --on-nodes -o markdown > report.md`,
		Args: cli.NeedArgs(1, "MIRROR"),
	}
	mirrorFlags, output := addMirrorFlags(cmd), cli.AddReportOutputFlag(cmd)
	options := preflight.Options{MinCertDays: preflight.DefaultMinCertDays, Advise: preflightAdvice}
	cmd.Flags().BoolVar(&options.OnNodes, "on-nodes", false, "also check each host, its exact bytes and that it reaches the mirror, through short-lived Jobs")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		mirror, err := mirrorFlags.open(cmd, args[0])
		if err != nil {
			return err
		}
		options.Mirror = &preflight.Mirror{URL: mirror.client.URL(), CAFile: mirror.access.CAFile, Username: mirror.access.Username, Password: mirror.access.Password}
		occasionally := rate.Sometimes{Interval: cli.LineInterval}
		options.OnProgress = func(activity string) {
			occasionally.Do(func() { cmd.PrintErrln("progress:", cli.Printable(activity)) })
		}
		config, err := cluster.restConfig()
		if err != nil {
			return err
		}
		target, err := preflight.Connect(cmd.Context(), config)
		if err != nil {
			return fmt.Errorf("%w; check --kubeconfig and --context", err)
		}
		target.Dial = cluster.dial
		report := preflight.Run(cmd.Context(), target, options)
		// After an interruption the report would blame the cluster and the mirror.
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		if *output == cli.Markdown {
			err = preflightMarkdown(report, config.Host, time.Now()).Write(cmd.OutOrStdout())
		} else {
			err = cli.PrintResult(cmd, *output, report, renderPreflight)
		}
		if err == nil && report.Verdict == preflight.NoGo {
			return cli.AnswerNo(errors.New("the upgrade must not start: " + countedIDs(report, preflight.Fail, "failed")))
		}
		return err
	}
	return cmd
}

func preflightAdvice(cause error) string {
	if errors.Is(cause, preflight.ErrNotOnNodes) {
		return "run with --on-nodes"
	}
	return mirrorAdvice(cause)
}
