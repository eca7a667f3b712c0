package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify SOURCE",
		Short: "Check an ISO's checksum, archives, images and lists",
		Args:  needArgs(1, "SOURCE"),
	}
	checksum, format, client := addChecksumFlag(cmd), addOutputFlag(cmd), addClientFlags(cmd)
	checksumOnly := cmd.Flags().Bool("checksum-only", false, "hash the ISO and look at nothing inside it")
	reportFile := cmd.Flags().String("report", "", "also write the checksum's result as JSON to `FILE`, on failure too")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*checksumOnly {
			return errors.New("only --checksum-only is available")
		}
		var report api.ChecksumReport
		var meter byteMeter
		want, err := client.expectedSum(cmd, *checksum, args[0])
		var source *isotool.Source
		if err == nil {
			source, err = client.openSource(cmd, args[0])
		}
		if report.Expected = want; err == nil {
			defer source.Close()
			meter.total.Store(source.VolumeSize())
			stop := showProgress(cmd, "verifying", meter.read)
			var sum isotool.Sum
			sum, err = source.SHA512(cmd.Context(), want, func(n int64) { meter.done.Add(n) })
			stop()
			report.Actual, report.Size, report.Validator, report.Matched = sum.Hex, sum.Length, source.Validator(), err == nil && want != ""
		}
		switch {
		case err != nil:
			report.Message = err.Error()
		case report.Matched:
			report.Message = "The checksum matches."
		default:
			report.Message = notAuthenticated
		}
		if *reportFile != "" {
			data, _ := json.Marshal(report)
			err = errors.Join(err, os.WriteFile(*reportFile, data, 0o644))
		}
		if _, mismatch := errors.AsType[*isotool.MismatchError](err); mismatch {
			return answerNo(err)
		} else if err != nil {
			return err
		}
		return printResult(cmd, *format, report, func(out *textOutput, report api.ChecksumReport) {
			out.linef("%s", fmt.Sprintf("SHA-512: %s", report.Actual))
			out.linef("%s", report.Message)
		})
	}
	return cmd
}
