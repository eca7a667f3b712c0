package endpoint

import (
	"log/slog"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/upgradepath"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/checksum"
)

// Input is a release to serve, with the hasher of its ISO.
type Input struct {
	Release  *repo.Release
	Checksum *checksum.Hasher
}

// Set is all the endpoints of a server.
type Set struct {
	// Prefixed has one endpoint for each release, in the order of [NewestFirst].
	Prefixed []*Endpoint
	// Root serves the first release again, with the images and ISOs of all releases.
	Root *Endpoint
}

// NewestFirst orders releases for serving.
func NewestFirst(a, b Input) int { return upgradepath.NewestFirst(a.Release.Info(), b.Release.Info()) }

// NewSet gives each release an endpoint, whose catalogs also hold the extras. There must be at
// least one input, and the inputs must be sorted by [NewestFirst].
func NewSet(inputs []Input, extras []*repo.Catalog, indexer *repo.Indexer, log *slog.Logger) (Set, error) {
	var set Set
	var catalogs []*repo.Catalog
	rootArchitecture := inputs[0].Release.Info().Architecture
	for _, input := range inputs {
		release := input.Release
		name, err := uniqueName(release, set.Prefixed)
		if err != nil {
			return Set{}, err
		}
		if architecture := release.Info().Architecture; architecture != "" && architecture != rootArchitecture {
			log.Warn("the sources differ in architecture; nodes of this architecture must use this prefix as their mirror",
				"source", release.Source().Name(), "architecture", architecture, "prefix", releasesPrefix+name)
		}
		own := indexer.Catalog(release)
		catalogs = append(catalogs, own)
		e := &Endpoint{
			Name: name, Prefix: releasesPrefix + name, ISOName: isoName(release),
			Release: release, Checksum: input.Checksum, Catalog: own.Join(extras...),
		}
		e.RegistryCatalog, e.Members = e.Catalog, []*Endpoint{e}
		set.Prefixed = append(set.Prefixed, e)
	}
	root := *set.Prefixed[0]
	root.Prefix, root.Members = "", set.Prefixed
	root.RegistryCatalog = catalogs[0].Join(slices.Concat(catalogs[1:], extras)...)
	set.Root = &root
	return set, nil
}

// Describe lists the releases for the API, in the order of Prefixed.
func (s Set) Describe() []api.ServedRelease {
	served := make([]api.ServedRelease, len(s.Prefixed))
	for i, e := range s.Prefixed {
		info := e.Release.Info()
		served[i] = api.ServedRelease{Version: info.Version(), Architecture: info.Architecture, Kind: info.Kind, Prefix: e.Prefix, ISO: e.ISOName}
	}
	return served
}
