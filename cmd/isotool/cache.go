package main

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

const defaultUnusedDays = 30

type cacheReport struct {
	Dir     string            `json:"dir"`
	Bytes   int64             `json:"bytes"`
	Entries []repo.CacheEntry `json:"entries"`
}

func newCacheReport(dir string, entries []repo.CacheEntry) cacheReport {
	report := cacheReport{Dir: dir, Entries: append([]repo.CacheEntry{}, entries...)}
	for _, entry := range entries {
		report.Bytes += entry.Bytes
	}
	return report
}

func cacheDirOrDefault(dir string) string {
	if dir == "" {
		return repo.DefaultCacheDir()
	}
	return dir
}

func newCacheCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cache",
		Short: "Show or prune the stored indexes",
		Args:  cli.NeedArgs(0),
	}
	format, dir := cli.AddOutputFlag(cmd), addCacheFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir := cacheDirOrDefault(*dir)
		entries, err := repo.ListCache(dir)
		if err != nil {
			return err
		}
		return cli.PrintResult(cmd, *format, newCacheReport(dir, entries), printCache("%s in %s."))
	}
	cmd.AddCommand(newPruneCommand())
	return cmd
}

func newPruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune [VERSION...]",
		Short: "Remove stored indexes",
		Long: "Remove the indexes of the given releases, or else those that are damaged or long unused.\n" +
			"Nothing is lost: an index is built again when it is needed, and a running server keeps its own.",
		Example: "  isotool cache prune v1.7.1",
	}
	format, dir := cli.AddOutputFlag(cmd), addCacheFlag(cmd)
	all := cmd.Flags().Bool("all", false, "remove every index")
	days := cmd.Flags().Uint("unused-days", defaultUnusedDays, "remove those that nothing has opened for this many `DAYS`")
	dryRun := cmd.Flags().Bool("dry-run", false, "only show what would be removed")
	cmd.RunE = func(cmd *cobra.Command, versions []string) error {
		dir, summary := cacheDirOrDefault(*dir), "Removed %s from %s."
		if *dryRun {
			summary = "Would remove %s from %s."
		}
		removed, err := repo.PruneCache(dir, repo.PruneOptions{
			All: *all, Versions: versions, UnusedSince: time.Now().AddDate(0, 0, -int(*days)), DryRun: *dryRun,
		})
		if err != nil && len(removed) == 0 {
			return err
		}
		return cli.PrintVerdict(cmd, *format, newCacheReport(dir, removed), printCache(summary), err)
	}
	return cmd
}

func printCache(summary string) func(*cli.Table, cacheReport) {
	return func(out *cli.Table, report cacheReport) {
		if len(report.Entries) > 0 {
			out.Row("RELEASE", "ARCHIVE", "IMAGES", "SIZE", "LAST USED")
			for _, entry := range report.Entries {
				out.Row(cmp.Or(entry.Release, "-"), cmp.Or(entry.Archive, "(unfinished or damaged)"),
					strconv.Itoa(entry.Images), cli.Bytes(entry.Bytes), humanize.Time(entry.LastUsed))
			}
			out.Row()
		}
		out.Row(fmt.Sprintf(summary, cli.Bytes(report.Bytes), report.Dir))
	}
}
