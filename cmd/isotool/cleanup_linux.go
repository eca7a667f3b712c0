package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/compare"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/workloads"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

type cleanupCommand struct {
	*nodeFlags
	options                                      node.CleanupOptions
	from, planFile                               string
	keepFiles, workloadFiles, workloadImageFiles []string
	allPrevious, keepPins                        bool
}

func newCleanupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cleanup (--repo URL --from OLD | --plan FILE) [--yes]",
		Short: "Remove the old release's images that nothing on this node needs",
		Long: `Print which images would go and which stay, and why. With --yes, remove them and
release our pins.

OLD is a version that the repo's ISO lists, the old ISO, or a file with one image
name a line. An image stays if it is in the new release, used by a container,
pinned by someone else, named by --keep or a workload, or on Harvester's retain list.
Before the node is upgraded, --from is refused, and --all-previous takes only the
releases that are older than the node's.`,
		Example: `  isotool cleanup --repo http://repo:8080 --from v1.7.1
  curl -fo plan.json 'http://repo:8080/api/v1/cleanup?from=v1.7.1'
  isotool cleanup --plan plan.json --yes`,
		Args: cli.NeedArgs(0),
	}
	c := &cleanupCommand{nodeFlags: addNodeFlags(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&c.from, "from", "", "the `OLD` release: a version, an ISO or a list file")
	flags.BoolVar(&c.allPrevious, "all-previous", false, "clean up every older release that the ISO lists")
	flags.StringVar(&c.planFile, "plan", "", "take a saved answer of /api/v1/cleanup from `FILE` in place of the repo")
	flags.StringArrayVar(&c.options.Keep, "keep", nil, "keep this `IMAGE`: a name, an ID, a digest, or a repository with all its tags; may be repeated")
	flags.StringArrayVar(&c.keepFiles, "keep-file", nil, "keep the images listed in `FILE`, one a line; may be repeated")
	flags.StringArrayVar(&c.workloadFiles, "workloads", nil, "keep the images of the workloads in `FILE`, the JSON or YAML of 'kubectl get'; may be repeated")
	flags.StringArrayVar(&c.workloadImageFiles, "workload-images", nil, "like --keep-file, for a generated `FILE` whose names need not be on this node; may be repeated")
	flags.BoolVar(&c.options.Apply, "yes", false, "carry the plan out")
	flags.BoolVar(&c.keepPins, "keep-pins", false, "leave the new release's images pinned")
	flags.BoolVar(&c.options.Unstage, "unstage", false, "also remove the RKE2 archives that preload placed")
	flags.BoolVar(&c.options.SkipVersionCheck, "skip-version-check", false, "act even if this node does not run the new release")
	cmd.RunE = c.run(c.checkUsage, c.clean)
	return cmd
}

func (c *cleanupCommand) checkUsage() (err error) {
	for i, name := range c.options.Keep {
		if isKeepFile(name) {
			return fmt.Errorf("--keep: %s is a file of image names; give it with --keep-file", name)
		}
		if c.options.Keep[i], err = preload.NormalizeKeep(name); err != nil {
			return fmt.Errorf("--keep: %w", err)
		}
	}
	files := slices.Concat(c.keepFiles, c.workloadFiles, c.workloadImageFiles, []string{c.planFile, c.from})
	fromStdin := slices.DeleteFunc(files, func(name string) bool { return name != "-" })
	switch {
	case c.options.Unstage && c.config.HostRoot == "":
		return errors.New("--unstage needs --host-root")
	case c.planFile != "" && (c.from != "" || c.allPrevious):
		return errors.New("--plan takes the place of --from and --all-previous")
	case len(fromStdin) > 1:
		return errors.New("only one file can come from stdin")
	case c.planFile != "":
		return nil
	case c.from == "" && !c.allPrevious:
		return errors.New("give --from, --all-previous or --plan")
	}
	return c.needRepo()
}

// isKeepFile reports whether a value of --keep was meant for --keep-file. Taken for an image's
// name, it would keep none of the images that it lists.
func isKeepFile(name string) bool {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = preload.ParseKeepList(file)
	return err == nil
}

func (c *cleanupCommand) clean(cmd *cobra.Command, n *node.Node, report *api.NodeReport) error {
	report.DryRun = !c.options.Apply
	if err := c.readFiles(cmd); err != nil {
		return err
	}
	list, err := c.list(cmd)
	if err != nil {
		return err
	}
	c.options.Unpin = !c.keepPins
	c.options.OnWarning = func(err error) {
		if errors.As(err, new(*node.VersionCheckError)) {
			err = fmt.Errorf("--yes would be refused: %w", err)
		}
		cmd.PrintErrln("warning:", cli.Printable(withAdvice(err)))
	}
	result, err := n.Cleanup(cmd.Context(), list, c.options)
	if err != nil && !result.Applied {
		return err
	}
	for _, name := range result.Unmatched {
		cmd.PrintErrln("warning: the name to keep", cli.Printable(name), "matches no image on this node")
	}
	for _, decision := range result.Images {
		if decision.Error != "" {
			report.Faulty = append(report.Faulty, decision.Name)
		}
	}
	report.Changed, report.Images = countTags(result)
	report.Faults, report.BytesFreed, report.Message = len(report.Faulty), result.BytesFreed, cleanupSummary(result)
	return cli.PrintVerdict(cmd, *c.format, result, renderCleanup, err)
}

// readFiles adds the names in every file to the options.
func (c *cleanupCommand) readFiles(cmd *cobra.Command) error {
	for _, kind := range []struct {
		files []string
		parse func(io.Reader) ([]string, error)
		names *[]string
	}{
		{c.keepFiles, preload.ParseKeepList, &c.options.Keep},
		{c.workloadImageFiles, preload.ParseKeepList, &c.options.WorkloadImages},
		{c.workloadFiles, parseWorkloadImages, &c.options.WorkloadImages},
	} {
		for _, file := range kind.files {
			names, err := cli.ParseFile(cmd, file, kind.parse)
			if err != nil {
				return err
			}
			*kind.names = append(*kind.names, names...)
		}
	}
	return nil
}

func parseWorkloadImages(r io.Reader) (names []string, err error) {
	found, err := workloads.Read(r)
	if err != nil {
		return nil, err
	}
	for _, workload := range found {
		names = append(names, workload.Images...)
	}
	return names, workloads.RequireUnderstood(found)
}

func (c *cleanupCommand) list(cmd *cobra.Command) (api.Cleanup, error) {
	if c.planFile != "" {
		return cli.ParseFile(cmd, c.planFile, preload.ParseCleanupList)
	}
	client, err := c.openRepo(cmd)
	if err != nil {
		return api.Cleanup{}, err
	}
	var old []string
	if c.allPrevious {
		old = append(old, api.AllPrevious)
	}
	if c.from != "" {
		old = append(old, c.from)
	}
	return compare.CleanupList(cmd.Context(), client, old, c.client.compareOptions(cmd, ""))
}

// countTags counts tags, since IDs and digests are only other names of the same images.
func countTags(result api.CleanupResult) (removed, all int) {
	for _, decision := range result.Images {
		if name, err := metadata.NormalizeName(decision.Name); err != nil || strings.Contains(name, "@") {
			continue
		}
		if all++; decision.Remove && decision.Error == "" {
			removed++
		}
	}
	return removed, all
}

func cleanupSummary(result api.CleanupResult) string {
	removed, all := countTags(result)
	if result.Applied {
		return fmt.Sprintf("removed %s, kept %d, freed %s", english.Plural(removed, "image", ""), all-removed, cli.Bytes(result.BytesFreed))
	}
	return fmt.Sprintf("would remove %s, keep %d and free %s", english.Plural(removed, "image", ""), all-removed, cli.Bytes(result.BytesFreed))
}

func renderCleanup(out *cli.Table, result api.CleanupResult) {
	out.Row("ACTION", "IMAGE", "REASON")
	for _, decision := range result.Images {
		if !decision.Remove {
			out.Row("keep", decision.Name, decision.Reason)
		}
	}
	for _, decision := range result.Images {
		if decision.Error != "" {
			out.Row("failed", decision.Name, decision.Error)
		} else if decision.Remove {
			out.Row("remove", decision.Name, decision.Reason)
		}
	}
	out.Row()
	if result.UpgradeAhead != "" {
		out.Linef("Our pins and the staged archives stay, since %s.", result.UpgradeAhead)
	}
	if result.Applied {
		out.Linef("Done: %s.", cleanupSummary(result))
	} else {
		out.Linef("Nothing was changed. With --yes this %s.", cleanupSummary(result))
	}
}
