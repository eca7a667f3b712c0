package endpoint

import (
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/upgradepath"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/checksum"
)

// Input is a release to serve, with the hasher of its ISO and the catalog of its images.
type Input struct {
	Release  *repo.Release
	Checksum *checksum.Hasher
	Catalog  *repo.Catalog
	// OnTrial makes the release leave the root, and the tags that it shares, to the others, even if it is newer.
	OnTrial bool
}

// Set is all the endpoints of a server.
type Set struct {
	// Prefixed has one endpoint for each release, in the order of [NewestFirst].
	Prefixed []*Endpoint
	// Root serves the first release that is not on trial again, with the images and ISOs of all
	// releases. If there is no release, it serves only the extras.
	Root *Endpoint
}

// NewestFirst orders releases for serving.
func NewestFirst(a, b Input) int { return upgradepath.NewestFirst(a.Release.Info(), b.Release.Info()) }

// NewSet gives each release an endpoint, whose catalogs also hold the extras. The inputs must be
// sorted by [NewestFirst], and no two may have a [Conflict].
func NewSet(inputs []Input, extras []*repo.Catalog, indexer *repo.Indexer) Set {
	var set Set
	var established, onTrial []*Endpoint
	for _, input := range inputs {
		name := uniqueName(input.Release, set.Prefixed)
		e := &Endpoint{
			Name: name, Prefix: releasesPrefix + name, ISOName: isoName(input.Release),
			Release: input.Release, Checksum: input.Checksum, Catalog: input.Catalog.Join(extras...), ownCatalog: input.Catalog,
		}
		e.RegistryCatalog, e.Members = e.Catalog, []*Endpoint{e}
		e.probedCatalog, e.probed = e.RegistryCatalog, e.Members
		set.Prefixed = append(set.Prefixed, e)
		if input.OnTrial {
			onTrial = append(onTrial, e)
		} else {
			established = append(established, e)
		}
	}
	if len(established) == 0 {
		established, onTrial = onTrial, nil
	}
	union := func(members []*Endpoint) *repo.Catalog {
		var catalogs []*repo.Catalog
		for _, member := range members {
			catalogs = append(catalogs, member.ownCatalog)
		}
		return indexer.Join(slices.Concat(catalogs, extras)...)
	}
	root := Endpoint{Catalog: union(nil)}
	if len(established) > 0 {
		root = *established[0]
	}
	root.Prefix, root.Members, root.probed = "", slices.Concat(established, onTrial), established
	root.RegistryCatalog, root.probedCatalog = union(root.Members), union(root.probed)
	set.Root = &root
	return set
}

// Describe lists the releases for the API: that of the root first, and those on trial last.
func (s Set) Describe() []api.ServedRelease {
	served := make([]api.ServedRelease, len(s.Root.Members))
	for i, e := range s.Root.Members {
		info := e.Release.Info()
		served[i] = api.ServedRelease{Version: info.Version(), Architecture: info.Architecture, Kind: info.Kind, Prefix: e.Prefix, ISO: e.ISOName}
	}
	return served
}
