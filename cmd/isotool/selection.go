package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

const imageArgumentHelp = `An IMAGE is a name as docker takes it. Without a tag it means every tag, and *
stands for any text. With no IMAGE, all are taken.`

// withImages opens a release, and calls use with the images that patterns choose.
func withImages(cmd *cobra.Command, client *clientFlags, cacheDir, location string, patterns []string, use func(*repo.Catalog, []string) error) error {
	release, err := client.openRelease(cmd, location)
	if err != nil {
		return err
	}
	defer release.Source().Close()
	indexer := repo.NewIndexer(cacheDir, nil)
	defer indexer.Close()
	return useSelection(cmd, release.Source().Name(), "'isotool images'", indexer.Catalog(release), patterns, use)
}

// useSelection calls use with the images that patterns choose. lister is the command that shows them all.
func useSelection(cmd *cobra.Command, name, lister string, all *repo.Catalog, patterns []string, use func(*repo.Catalog, []string) error) error {
	catalog, images, err := all.Select(patterns...)
	if err != nil {
		return cli.AnswerNo(fmt.Errorf("%s: %w; %s lists what it has", name, err, lister))
	}
	if len(images) == 0 {
		return cli.AnswerNo(fmt.Errorf("%s: its lists name no image; check it with 'isotool verify'", name))
	}
	err = use(catalog, images)
	if err != nil && cmd.Context().Err() != nil {
		return cmd.Context().Err()
	}
	if damaged, ok := errors.AsType[*repo.ArchiveError](err); ok && !damaged.Temporary {
		return cli.AnswerNo(fmt.Errorf("%s: %w", name, err))
	}
	return err
}
