package compare

import (
	"context"
	"errors"
	"net/url"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// CleanupList names the images of one or more old releases that a repo's release does not use.
// Each of old is a location, a version that the repo's ISO lists, or api.AllPrevious. The list's
// From is api.AllPrevious if that is among them, and otherwise names the last.
func CleanupList(ctx context.Context, to *repo.Client, old []string, options Options) (api.Cleanup, error) {
	if len(old) == 0 {
		return api.Cleanup{}, errors.New("no old release to clean up was given")
	}
	var merged api.Cleanup
	for _, from := range old {
		list, err := cleanupList(ctx, to, from, options)
		if err != nil {
			return api.Cleanup{}, err
		}
		list.Remove, list.Retained = append(list.Remove, merged.Remove...), append(list.Retained, merged.Retained...)
		list.Earlier = append(list.Earlier, merged.Earlier...)
		if merged.From == api.AllPrevious {
			list.From = api.AllPrevious
		}
		merged = list
	}
	return merged, nil
}

func cleanupList(ctx context.Context, to *repo.Client, from string, options Options) (list api.Cleanup, err error) {
	if from == api.AllPrevious || isVersion(from) {
		err = to.Get(ctx, "cleanup?from="+url.QueryEscape(from), &list)
		return list, err
	}
	source, err := open(ctx, from, options)
	if err != nil {
		return list, err
	}
	defer source.close()
	images, err := source.images()
	if err != nil {
		return list, err
	}
	release, err := to.Release(ctx)
	if err != nil {
		return list, err
	}
	return preload.CleanupList(images, release)
}
