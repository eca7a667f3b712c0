package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/verify"
)

// maxReportMessage keeps --report within the 4 KiB of a pod's termination message, even if
// JSON has to escape every character.
const maxReportMessage = 500

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify SOURCE",
		Short: "Check an ISO's checksum, archives, images and lists",
		Long: `Read the ISO once, and check its SHA-512, that every archive decodes, that every
blob has its digest, that every listed image is there and whole, and that the
lists agree. Reports every fault and then exits 3. Writes nothing to disk.`,
		Example: "  isotool verify harvester-v1.8.0-amd64.iso --sha512 harvester-v1.8.0-amd64.sha512",
		Args:    cli.NeedArgs(1, "SOURCE"),
	}
	checksum, format, client := addChecksumFlag(cmd), cli.AddOutputFlag(cmd), addClientFlags(cmd)
	var opts verify.Options
	cmd.Flags().BoolVar(&opts.ChecksumOnly, "checksum-only", false, "hash the ISO and look at nothing inside it")
	reportFile := cmd.Flags().String("report", "", "also write the checksum's result as JSON to `FILE`, on failure too")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var report api.VerifyReport
		if *reportFile != "" {
			if err := reportOutput.Check(*reportFile, args[0]); err != nil {
				return err
			}
			defer func() { err = errors.Join(err, writeChecksumReport(*reportFile, opts.SHA512, report.Checksum, err)) }()
		}
		if opts.SHA512, err = client.expectedSum(cmd, *checksum, args[0]); err != nil {
			return err
		}
		if report, err = verifySource(cmd, client, args[0], opts); err != nil {
			return err
		}
		if err := cli.PrintResult(cmd, *format, report, renderVerified); err != nil || report.OK {
			return err
		}
		return cli.AnswerNo(summarizeFaults(report.Faults))
	}
	return cmd
}

func verifySource(cmd *cobra.Command, client *clientFlags, location string, opts verify.Options) (api.VerifyReport, error) {
	source, err := client.openSource(cmd, location)
	if report, refused := verify.Refused(httpio.RedactURL(location), opts, err); refused {
		return report, nil
	} else if err != nil {
		return api.VerifyReport{}, err
	}
	defer source.Close()
	var meter cli.ByteMeter
	opts.Progress = meter.Set
	defer cli.ShowProgress(cmd, "verifying", meter.Read)()
	return verify.Source(cmd.Context(), source, opts)
}

func renderVerified(out *cli.Table, report api.VerifyReport) {
	renderFindings(out, "FAULT", report.Faults)
	renderFindings(out, "WARNING", report.Warnings)
	if report.Archives > 0 {
		out.Linef("Read %s and hashed %s: %s whole.", english.Plural(report.Archives, "archive", ""), english.Plural(report.Blobs, "blob", ""), english.Plural(report.Images, "image", ""))
	}
	if report.Checksum.Actual != "" {
		out.Linef("SHA-512: %s", report.Checksum.Actual)
	}
	if report.Checksum.Matched || report.Checksum.Expected == "" {
		out.Row(report.Checksum.Message)
	}
}

// renderFindings gives each piece of advice once, after the findings that share it.
func renderFindings(out *cli.Table, label string, findings []api.Finding) {
	for i, finding := range findings {
		out.Linef("%s %s", label, describeFinding(finding))
		if i+1 == len(findings) || findings[i+1].Advice != finding.Advice {
			out.Linef("  %s", finding.Advice)
			out.Row()
		}
	}
}

func describeFinding(finding api.Finding) string {
	if finding.Image == "" {
		return finding.File + ": " + finding.Problem
	}
	return finding.File + ": " + finding.Image + ": " + finding.Problem
}

func summarizeFaults(faults []api.Finding) error {
	if len(faults) == 1 {
		return errors.New(cli.Printable(describeFinding(faults[0]) + ". " + faults[0].Advice))
	}
	var files []string
	for _, fault := range faults {
		if !slices.Contains(files, fault.File) {
			files = append(files, fault.File)
		}
	}
	return fmt.Errorf("%s in %s; do not upgrade from this copy", english.Plural(len(faults), "fault", ""), cli.Printable(strings.Join(files, ", ")))
}

func writeChecksumReport(file, expected string, report api.ChecksumReport, failure error) error {
	if report.Expected = expected; failure != nil {
		report.Message = failure.Error()
	}
	report.Message = strings.ToValidUTF8(report.Message[:min(len(report.Message), maxReportMessage)], "")
	data, err := json.Marshal(report)
	if err != nil {
		return err
	}
	return reportOutput.WriteFile(file, append(data, '\n'))
}
