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
	// OnTrial makes the release yield the tags that it shares with the others, even if it is newer.
	OnTrial bool
}

// Set is all the endpoints of a server.
type Set struct {
	// Prefixed has one endpoint for each release, in the order of [NewestFirst].
	Prefixed []*Endpoint
	// Root serves the first release again, with the images and ISOs of all releases. If there is no
	// release, it serves only the extras.
	Root *Endpoint
}

// NewestFirst orders releases for serving.
func NewestFirst(a, b Input) int { return upgradepath.NewestFirst(a.Release.Info(), b.Release.Info()) }

// NewSet gives each release an endpoint, whose catalogs also hold the extras. The inputs must be
// sorted by [NewestFirst], and no two may have a [Conflict].
func NewSet(inputs []Input, extras []*repo.Catalog, indexer *repo.Indexer) Set {
	var set Set
	var established, onTrial []*repo.Catalog
	for _, input := range inputs {
		name := uniqueName(input.Release, set.Prefixed)
		e := &Endpoint{
			Name: name, Prefix: releasesPrefix + name, ISOName: isoName(input.Release),
			Release: input.Release, Checksum: input.Checksum, Catalog: input.Catalog.Join(extras...),
		}
		e.RegistryCatalog, e.Members = e.Catalog, []*Endpoint{e}
		set.Prefixed = append(set.Prefixed, e)
		if input.OnTrial {
			onTrial = append(onTrial, input.Catalog)
		} else {
			established = append(established, input.Catalog)
		}
	}
	root := Endpoint{Catalog: indexer.Join(extras...)}
	if len(set.Prefixed) > 0 {
		root = *set.Prefixed[0]
	}
	root.Prefix, root.Members = "", set.Prefixed
	root.RegistryCatalog = indexer.Join(slices.Concat(established, onTrial, extras)...)
	set.Root = &root
	return set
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
