package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// openRelease opens a SOURCE argument as a Harvester release. The caller closes its Source.
func (f *clientFlags) openRelease(cmd *cobra.Command, location string) (*repo.Release, error) {
	source, err := f.openSource(cmd, location)
	if err != nil {
		return nil, err
	}
	release, err := repo.ReadRelease(source)
	if err != nil {
		return nil, errors.Join(err, source.Close())
	}
	return release, nil
}

// addCacheFlag leaves the default to the library, because finding it can create a directory.
func addCacheFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("cache-dir", "", "keep the archives' indexes in `DIR` (default: upgrade-repo in the user's cache directory)")
}

// awaitIndex indexes a catalog, with progress. Its error joins those of the failed archives.
func awaitIndex(cmd *cobra.Command, catalog *repo.Catalog) error {
	defer cli.ShowProgress(cmd, "indexing", catalog.Progress)()
	return catalog.Wait(cmd.Context())
}
