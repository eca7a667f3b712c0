package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit --repo URL",
		Short: "List the release's images that this node lacks",
		Long: `List the release's images that this node lacks, holds incomplete or holds with
another ID, and with --host-root the staged archives that are damaged. It changes
nothing, and exits with 3 if there are any. Layers are hashed only with --deep.

It warns of our pins that were lost or have outlived their release, and of
archives that are not staged.`,
		Args: cli.NeedArgs(0),
	}
	flags := addNodeFlags(cmd)
	deep := cmd.Flags().Bool("deep", false, "hash every layer and staged archive that the release relies on")
	cmd.RunE = flags.run(flags.needRepo, func(cmd *cobra.Command, n *node.Node, report *api.NodeReport) error {
		client, err := flags.openRepo(cmd)
		if err != nil {
			return err
		}
		audit := n.Audit
		if *deep {
			audit = n.DeepAudit
		}
		result, err := audit(cmd.Context(), client)
		if err != nil {
			return err
		}
		reportAudit(report, result)
		if len(result.Faults) > 0 {
			err = cli.AnswerNo(fmt.Errorf("%s, such as %s; run '%s'", auditSummary(result), result.Faults[0].Name, repairCommand(result)))
		}
		return cli.PrintVerdict(cmd, *flags.format, result, renderAudit, err)
	})
	return cmd
}

func reportAudit(report *api.NodeReport, result api.AuditResult) {
	report.Images, report.Faults, report.UnpackedOnly = result.Checked, len(result.Faults), len(result.Warnings)
	report.LayersHashed, report.LostPins, report.OutlivedPins = result.LayersHashed, len(result.LostPins), len(result.OutlivedPins)
	report.ArchivesChecked, report.MissingArchives, report.DamagedArchives = result.ArchivesChecked, len(result.MissingArchives), len(result.DamagedArchives)
	report.Message = strings.Join(slices.Concat([]string{auditSummary(result)}, auditWarnings(result), auditNotes(result)), "; ")
	for _, fault := range result.Faults {
		report.Faulty = append(report.Faulty, fault.Name)
	}
}

func repairCommand(result api.AuditResult) string {
	command := "isotool preload"
	if result.LayersHashed {
		command += " --deep"
	}
	if len(result.DamagedArchives) > 0 {
		command += " --host-root DIR"
	}
	return command
}

func auditSummary(result api.AuditResult) string {
	images := english.Plural(result.Checked, "image", "")
	var faults []string
	if lacking := len(result.Faults) - len(result.DamagedArchives); lacking > 0 {
		faults = append(faults, fmt.Sprintf("lacks %d of the release's %s", lacking, images))
	}
	if len(result.DamagedArchives) > 0 {
		faults = append(faults, "has "+english.Plural(len(result.DamagedArchives), "damaged staged file", ""))
	}
	switch {
	case len(faults) > 0:
		return "this node " + strings.Join(faults, " and ")
	case len(result.Warnings) > 0:
		return "this node can run the release's " + images
	}
	return fmt.Sprintf("this node holds the release's %s in full", images)
}

func auditWarnings(result api.AuditResult) (warnings []string) {
	add := func(count int, singular, plural, advice string) {
		if count > 0 {
			warnings = append(warnings, english.Plural(count, singular, plural)+" ("+advice+")")
		}
	}
	add(len(result.Warnings), "image is there only unpacked", "images are there only unpacked", "'isotool preload' fetches the layers")
	add(len(result.LostPins), "pin was lost", "pins were lost", "'isotool preload' sets lost pins again")
	add(len(result.OutlivedPins), "pin has outlived its release", "pins have outlived their release", "'isotool preload --unpin' releases all of ours")
	add(len(result.MissingArchives), "archive or list is not staged", "archives and lists are not staged", "'isotool preload' with --host-root stages them")
	return warnings
}

// auditNotes says what was looked at and what was not.
func auditNotes(result api.AuditResult) []string {
	notes := []string{"layers were not hashed (--deep hashes them)"}
	if result.LayersHashed {
		notes = []string{"every layer that the node holds for the release was hashed"}
	}
	if count := len(result.ByNameOnly); count > 0 {
		notes = append(notes, fmt.Sprintf("the repo cannot serve %s, such as %s, so there only the name was compared",
			english.Plural(count, "image", ""), result.ByNameOnly[0]))
	}
	if !result.ArchivesChecked {
		notes = append(notes, "staged archives were not looked at (they need --host-root)")
	}
	return notes
}

func renderAudit(out *cli.Table, result api.AuditResult) {
	warnings := auditWarnings(result)
	if len(result.Faults)+len(warnings) == 0 {
		out.Linef("Clean: %s.", auditSummary(result))
	} else {
		renderAuditFindings(out, result)
		if len(result.Faults) == 0 {
			out.Linef("No faults: %s.", auditSummary(result))
		}
	}
	for _, warning := range warnings {
		out.Linef("Warning: %s.", warning)
	}
	for _, note := range auditNotes(result) {
		out.Linef("Note: %s.", note)
	}
}

func renderAuditFindings(out *cli.Table, result api.AuditResult) {
	out.Row("IMAGE", "STATE", "DETAIL")
	for _, fault := range slices.Concat(result.Faults, result.Warnings) {
		out.Row(fault.Name, string(fault.State), fault.Detail)
	}
	for _, name := range result.LostPins {
		out.Row(name, "pin lost", "the kubelet may collect it")
	}
	for _, name := range result.OutlivedPins {
		out.Row(name, "pin outlived", "neither the kubelet nor Harvester's cleanup can remove it")
	}
	for _, name := range result.MissingArchives {
		out.Row(name, "not staged", "Harvester will download it during the upgrade")
	}
	out.Row()
}
