package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/extras"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// dryRunLister stands in for the images verb, which reads no extra.
const dryRunLister = "--dry-run with no IMAGE"

// withImagesAndExtras is withImages with the extras at paths beside the release. location may be an extra itself.
func withImagesAndExtras(cmd *cobra.Command, client *clientFlags, cacheDir, location string, paths, patterns []string, use func(*repo.Catalog, []string) error) error {
	switch {
	case !isotool.IsURL(location) && extras.IsExtra(location):
		return withExtrasAlone(cmd, cacheDir, append([]string{location}, paths...), patterns, use)
	case len(paths) == 0:
		return withImages(cmd, client, cacheDir, location, patterns, use)
	}
	release, err := client.openRelease(cmd, location)
	if err != nil {
		return err
	}
	defer release.Source().Close()
	indexer := repo.NewIndexer(cacheDir, nil)
	defer indexer.Close()
	added, err := indexExtras(cmd, indexer, paths, release.Info().Architecture)
	if err != nil {
		return err
	}
	return useSelection(cmd, release.Source().Name(), dryRunLister, indexer.Catalog(release).Join(added...), patterns, use)
}

func withExtrasAlone(cmd *cobra.Command, cacheDir string, paths, patterns []string, use func(*repo.Catalog, []string) error) error {
	indexer := repo.NewIndexer(cacheDir, nil)
	defer indexer.Close()
	catalogs, err := indexExtras(cmd, indexer, paths, "")
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(catalogs, holdsNames) {
		return cli.AnswerNo(fmt.Errorf("%s holds no image and no OCI artifact; collect some with 'isotool pull'", paths[0]))
	}
	return useSelection(cmd, paths[0], dryRunLister, catalogs[0].Join(catalogs[1:]...), patterns, use)
}

func holdsNames(catalog *repo.Catalog) bool {
	held := catalog.Images()
	return len(held.Images)+len(held.Artifacts)+len(held.Unavailable) > 0
}

// indexExtras waits for the extras, since only their indexes tell their names.
func indexExtras(cmd *cobra.Command, indexer *repo.Indexer, paths []string, architecture string) ([]*repo.Catalog, error) {
	opened, err := extras.Open(indexer, paths, architecture)
	if err != nil {
		return nil, err
	}
	warnings := opened.Warnings
	for _, chart := range opened.Charts {
		warnings = append(warnings, chart.FileName()+" is left out: send a packaged chart with `helm push`")
	}
	for _, catalog := range opened.Catalogs {
		if err := awaitIndex(cmd, catalog); err != nil {
			return nil, err
		}
		warnings = append(warnings, catalog.Warnings()...)
	}
	for _, warning := range warnings {
		cmd.PrintErrf("isotool: warning: %s\n", cli.Printable(warning))
	}
	return opened.Catalogs, nil
}
