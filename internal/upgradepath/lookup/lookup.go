// Package lookup reads the releases in a folder or on a mirror, and gives them to package upgradepath.
package lookup

import (
	"context"
	"errors"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/isofolder"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/upgradepath"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/compare"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// ErrNotSeveral reports a location that is neither a folder of ISOs nor the root of a mirror with several releases.
var ErrNotSeveral = errors.New("is not a collection of releases")

// Options say how to read the releases.
type Options struct {
	compare.Options
	// NoIndex leaves the ISOs of a folder unindexed, so that their new layers are not known.
	NoIndex bool
}

// Path returns the whole way over the releases in a folder or on a mirror.
func Path(ctx context.Context, location string, cluster preload.Cluster, options Options) (api.UpgradePath, error) {
	if httpio.IsURL(location) {
		return onMirror(ctx, location, cluster, options.Options)
	}
	if isos := isofolder.List(location); len(isos) > 0 {
		path, err := inFolder(ctx, isos, cluster, options)
		path.Warnings = append(path.Warnings, isofolder.Skipped(location)...)
		return path, err
	}
	return api.UpgradePath{}, ErrNotSeveral
}

// plan gets catalogs only for the releases that the way touches, since an index takes a while. An
// index can show a release to be damaged, and so lead to another way.
func plan(cluster preload.Cluster, releases []upgradepath.Release, addCatalog func(i int) error) (api.UpgradePath, error) {
	tried := map[int]bool{}
	for {
		path, before := upgradepath.Plan(cluster, releases), len(tried)
		for i, release := range releases {
			if tried[i] || release.Fault != nil || !touches(path, release) {
				continue
			}
			tried[i] = true
			if err := addCatalog(i); err != nil {
				return api.UpgradePath{}, err
			}
		}
		if len(tried) == before {
			return path, nil
		}
	}
}

// touches reports whether the way installs a release, or starts from it.
func touches(path api.UpgradePath, release upgradepath.Release) bool {
	fits := release.Info.Kind == api.KindFull && preload.CheckArchitecture(release.Info, path.PathArchitecture) == nil
	isStart := fits && len(path.Hops) > 0 && path.Hops[0].Available && metadata.SameVersion(path.Hops[0].From, release.Info.Version())
	return isStart || slices.ContainsFunc(path.Hops, func(hop api.Hop) bool { return hop.Source == release.Source })
}
