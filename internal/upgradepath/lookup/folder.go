package lookup

import (
	"context"
	"errors"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/upgradepath"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

var errNoIndex = errors.New("indexing is turned off")

// inFolder goes on past an ISO that cannot be read, and names it in the answer.
func inFolder(ctx context.Context, isos []string, cluster preload.Cluster, options Options) (api.UpgradePath, error) {
	var (
		opened     []*repo.Release
		releases   []upgradepath.Release
		unreadable []api.LeftOut
		failures   []error
	)
	for _, iso := range isos {
		release, err := openISO(ctx, iso)
		if err != nil {
			unreadable, failures = append(unreadable, api.LeftOut{Source: iso, Reason: err.Error()}), append(failures, err)
			continue
		}
		defer release.Source().Close()
		opened, releases = append(opened, release), append(releases, upgradepath.Release{Source: iso, Info: release.Info()})
	}
	if len(releases) == 0 {
		return api.UpgradePath{}, errors.Join(failures...)
	}
	indexer := repo.NewIndexer(options.CacheDir, nil)
	defer indexer.Close()
	path, err := plan(cluster, releases, func(i int) error {
		if options.NoIndex {
			releases[i].NotIndexed = errNoIndex
			return nil
		}
		catalog := indexer.Catalog(opened[i])
		if options.OnIndexing != nil {
			defer options.OnIndexing(catalog.Progress)()
		}
		switch err := catalog.Wait(ctx); {
		case errors.Is(err, repo.ErrCacheUnwritable):
			releases[i].NotIndexed = repo.ErrCacheUnwritable
		case errors.Is(err, repo.ErrCacheUnreadable):
			releases[i].NotIndexed = repo.ErrCacheUnreadable
		default:
			releases[i].Catalog, releases[i].Fault = new(catalog.Images()), err
		}
		return ctx.Err()
	})
	for _, iso := range unreadable {
		path.Unreadable = append(path.Unreadable, iso)
		path.Warnings = append(path.Warnings, iso.Source+" is left out, since it cannot be read")
	}
	return path, errors.Join(err, ctx.Err())
}

func openISO(ctx context.Context, path string) (*repo.Release, error) {
	source, err := isotool.Open(ctx, path, isotool.Options{})
	if err != nil {
		return nil, err
	}
	release, err := repo.ReadRelease(source)
	if err != nil {
		return nil, errors.Join(err, source.Close())
	}
	return release, nil
}
