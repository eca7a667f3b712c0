package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/compare"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/workloads"
)

const missingHeader = "# Images that isotool check found missing.\n"

// missingList is told by its first line, so that a list which someone wrote by hand is never replaced.
var missingList = outfile.Kind{Name: "a list that --save-missing wrote", Recognize: func(file *io.SectionReader) bool {
	start, err := io.ReadAll(io.LimitReader(file, int64(len(missingHeader))))
	return err == nil && string(start) == missingHeader
}}

// formatMissing returns an image list. What cannot be pulled by any name is in it as a comment.
func formatMissing(r compare.WorkloadsResult) []byte {
	list := []byte(missingHeader)
	for _, object := range r.NotUnderstood {
		list = fmt.Appendf(list, "# Not understood, and may need more: %q\n", object.Object)
	}
	for _, image := range r.Missing {
		if _, err := metadata.NormalizeName(image.Name); err != nil {
			list = fmt.Appendf(list, "# Not an image name: %q\n", image.Name)
		} else {
			list = fmt.Appendln(list, image.Name)
		}
	}
	return list
}

// readWorkloadFiles adds up the workloads of several files.
func readWorkloadFiles(cmd *cobra.Command, files []string) ([]workloads.Workload, error) {
	var all []workloads.Workload
	for _, file := range files {
		found, err := cli.ParseFile(cmd, file, workloads.Read)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func workloadsVerdict(r compare.WorkloadsResult) error {
	switch {
	case len(r.Missing) > 0:
		return cli.AnswerNo(fmt.Errorf("the workloads need %s more; %s", english.Plural(len(r.Missing), "image", ""), missingAdvice(r)))
	case len(r.NotUnderstood) > 0:
		return fmt.Errorf("%s could not be understood and may need more images; correct what is listed, or check it by hand and leave it out",
			english.Plural(len(r.NotUnderstood), "object", ""))
	}
	return nil
}

// missingAdvice does not repeat the usual advice if it would help with none of the images.
func missingAdvice(r compare.WorkloadsResult) string {
	for _, image := range r.Missing {
		if image.Reason == "" {
			return "save what is missing as archives, and serve those with --extra"
		}
	}
	return r.Missing[0].Name + ": " + r.Missing[0].Reason
}

func renderWorkloads(out *cli.Table, r compare.WorkloadsResult) {
	if len(r.Missing) > 0 {
		out.Row("MISSING IMAGE", "USED BY")
		for _, image := range r.Missing {
			const shown = 3
			users := strings.Join(image.UsedBy[:min(len(image.UsedBy), shown)], ", ")
			if len(image.UsedBy) > shown {
				users += fmt.Sprintf(" and %d more", len(image.UsedBy)-shown)
			}
			out.Row(image.Name, users)
		}
		out.Row()
	}
	for _, image := range r.Missing {
		if image.Reason != "" {
			out.Row(image.Name + ": " + image.Reason)
			out.Row()
		}
	}
	unclear := ""
	if len(r.NotUnderstood) > 0 {
		unclear = fmt.Sprintf("; %s not understood", english.Plural(len(r.NotUnderstood), "object", ""))
		out.Row("NOT UNDERSTOOD", "PROBLEM")
		for _, object := range r.NotUnderstood {
			out.Row(object.Object, object.Problem)
		}
		out.Row()
	}
	out.Linef("The workloads name %s; %d missing%s.", english.Plural(*r.WorkloadImages, "image", ""), len(r.Missing), unclear)
}
