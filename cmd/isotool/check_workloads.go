package main

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/compare"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/workloads"
)

// maxMissingList is far more than the names of any cluster take.
const maxMissingList = 16 << 20

// missingHeader is a list's first line. It holds a sum of the rest.
func missingHeader(rest []byte) []byte {
	return fmt.Appendf(nil, "# Images that isotool check found missing (%08x).\n", crc32.ChecksumIEEE(rest))
}

// missingList is told by its first line, so that a list which someone wrote or added to is never replaced.
var missingList = outfile.Kind{Name: "a list as --save-missing wrote it", Recognize: func(file *io.SectionReader) bool {
	list, err := textfile.ReadBytes(file, maxMissingList)
	_, rest, _ := bytes.Cut(list, []byte("\n"))
	return err == nil && bytes.HasPrefix(list, missingHeader(rest))
}}

// formatMissing returns an image list. What cannot be pulled by any name is in it as a comment.
func formatMissing(r compare.WorkloadsResult) []byte {
	var list []byte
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
	return append(missingHeader(list), list...)
}

// readWorkloadFiles adds up the workloads of several files.
func readWorkloadFiles(cmd *cobra.Command, files []string) ([]workloads.Workload, error) {
	var all []workloads.Workload
	for _, file := range files {
		found, err := cli.ParseFile(cmd, file, workloads.Read)
		if err != nil {
			return nil, err
		}
		if all == nil {
			all = found // A copy of the largest dump's workloads would take 100 MiB.
		} else {
			all = append(all, found...)
		}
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
			return "list what is missing with --save-missing, collect it with `isotool pull DIR --list FILE`, and serve DIR with --extra"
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

func renderLookedAt(out *cli.Table, kinds map[string]int) {
	var counts []string
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		counts = append(counts, english.Plural(kinds[kind], cli.Printable(kind), ""))
	}
	if len(counts) > 0 {
		out.Linef("Looked at: %s.", strings.Join(counts, ", "))
	}
	out.Linef("Not looked at: images in variables, arguments, annotations, ConfigMaps or charts' values, and operators' defaults.")
}
