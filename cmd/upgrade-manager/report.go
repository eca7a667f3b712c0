package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/upgrade-manager/internal/reportview"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/planclient"
)

// maxMissingShown keeps a cluster with many dead nodes from burying the report.
const maxMissingShown = 10

var bundleOutput = outfile.Kind{
	Name:      "a bundle that upgrade-manager wrote",
	Recognize: func(file *io.SectionReader) bool { return planclient.IsBundle(file) },
}

func newReportCommand(cluster *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report [PLAN]",
		Short: "Print the record of an upgrade, or pack it for a support case",
		Long: `Print the record of an upgrade: versions and checksum, the checks at the start, the time of each
phase and node, bytes loaded and freed, VMs stopped and restored, and each retry, pause and failure.

PLAN is the name or the UID of a plan, which may be running, ended or deleted. Without it, this takes
the plan that is running, or else the newest. It only reads, and exits with 0 however the plan ended.`,
		Example: `  upgrade-manager report -o markdown > upgrade.md
  upgrade-manager report --logs
  upgrade-manager report to-v180 --bundle case.tar.gz`,
		Args: cobra.MaximumNArgs(1),
	}
	output := cli.AddReportOutputFlag(cmd)
	bundle := cmd.Flags().String("bundle", "", "also write the objects, events and logs to `FILE.tar.gz`, without Secrets or credentials")
	logs := cmd.Flags().Bool("logs", false, "print the log of each failed or stopped attempt of a Job instead")
	cmd.MarkFlagsMutuallyExclusive("logs", "output")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		wantsBundle := cmd.Flags().Changed("bundle")
		if wantsBundle {
			if *bundle == "" || *bundle == "-" {
				return cli.WrongUsage(errors.New("--bundle takes the name of a file; for stdout give /dev/stdout"))
			}
			if err := bundleOutput.Check(*bundle); err != nil {
				return err
			}
		}
		plans, err := cluster.planClient()
		if err != nil {
			return err
		}
		record, err := plans.Record(cmd.Context(), planName(args))
		if err != nil {
			return err
		}
		if wantsBundle {
			// A stream may be stdout, where the report would spoil the archive.
			if err := writeBundle(cmd, record, *bundle); err != nil || outfile.IsStream(*bundle) {
				return err
			}
		}
		if *logs {
			return printFailedLogs(cmd, record)
		}
		return reportview.Write(cmd.OutOrStdout(), *output, record.Report)
	}
	return cmd
}

func writeBundle(cmd *cobra.Command, record *planclient.Record, path string) error {
	reports := map[string][]byte{}
	for name, format := range map[string]cli.Format{"report.txt": cli.Text, "report.json": cli.JSON, "report.md": cli.Markdown} {
		var text bytes.Buffer
		if err := reportview.Write(&text, format, record.Report); err != nil {
			return err
		}
		reports[name] = text.Bytes()
	}
	var missing []string
	err := bundleOutput.Replace(path, func(out io.Writer) (err error) {
		missing, err = record.WriteBundle(cmd.Context(), out, reports)
		return err
	})
	if err != nil {
		return err
	}
	for _, line := range missing[:min(len(missing), maxMissingShown)] {
		cmd.PrintErrln("Not collected:", cli.Printable(line))
	}
	if len(missing) > 0 {
		cmd.PrintErrf("Wrote %s, without the %s that its not-collected.txt lists.\n", cli.Printable(path), english.Plural(len(missing), "item", ""))
	} else {
		cmd.PrintErrf("Wrote %s.\n", cli.Printable(path))
	}
	return nil
}

// printFailedLogs prints all logs that it can get, and then fails if there was one that it could not.
func printFailedLogs(cmd *cobra.Command, record *planclient.Record) error {
	out, attempts, lost := cmd.OutOrStdout(), 0, 0
	for log, err := range record.FailedLogs(cmd.Context()) {
		if cmd.Context().Err() != nil {
			return cmd.Context().Err()
		}
		attempts++
		text := cmp.Or(strings.TrimSuffix(string(log.Text), "\n"), "This log is empty.")
		if err != nil {
			lost++
			text = "This log is missing: " + err.Error()
		}
		title := fmt.Sprintf("pod %s of Job %s, on %s", log.Pod, log.Job, log.Node)
		if log.Stopped {
			title += ", until it was stopped"
		}
		text = fmt.Sprintf("==> %s <==\n%s\n\n", title, text)
		// A file gets the log as it is, but no log may steer a terminal.
		if isTerminal(out) {
			text = cli.PrintableLines(strings.NewReplacer("\t", "    ", "\r", "\n").Replace(text))
		}
		if _, err := io.WriteString(out, text); err != nil {
			return err
		}
	}
	unlisted := record.UnlistedAttempts()
	if attempts == 0 && unlisted == nil {
		cmd.PrintErrf("No failed attempt of a Job of UpgradePlan %s is known.\n", record.Report.Plan)
	}
	if attempts == 0 || unlisted != nil {
		for _, gap := range record.Report.NotRecorded {
			cmd.PrintErrln("Not recorded:", cli.Printable(gap))
		}
	}
	if lost > 0 {
		return fmt.Errorf("%d of %s could not be read", lost, english.Plural(attempts, "log", ""))
	}
	return unlisted
}
