package server

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/extras"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/charts"
)

const releasesPrefix = "/releases/"

// site is the routes of one release, under one prefix.
type site struct {
	// prefix is "/releases/NAME", or empty for the root.
	prefix   string
	release  *repo.Release
	checksum *checksum
	// catalog holds the release's images and the extras. The root's registry holds more.
	catalog, registry *repo.Catalog
	// gates are the sites that must have passed their checksums before the registry answers.
	gates []*site
}

func (s *Server) addSites() error {
	releases := slices.SortedStableFunc(slices.Values(s.config.Releases), newestFirst)
	opened, err := extras.Open(s.indexer, s.config.Extras, releases[0].Info().Architecture)
	if err != nil {
		return err
	}
	s.charts = charts.NewRepository(opened.Charts)
	var catalogs []*repo.Catalog
	for _, release := range releases {
		own := s.indexer.Catalog(release.Release)
		catalogs = append(catalogs, own)
		added := &site{release: release.Release, checksum: newChecksum(release.SHA512), catalog: own.Join(opened.Catalogs...)}
		added.registry, added.gates = added.catalog, []*site{added}
		if added.prefix, err = s.freePrefix(release.Release); err != nil {
			return err
		}
		s.sites = append(s.sites, added)
	}
	s.root = new(*s.sites[0])
	s.root.prefix, s.root.gates = "", s.sites
	s.root.registry = catalogs[0].Join(append(catalogs[1:], opened.Catalogs...)...)
	return nil
}

// newestFirst puts net-install ISOs last, since no cluster can upgrade from one.
func newestFirst(a, b Release) int {
	return cmp.Or(
		cmp.Compare(a.Info().Kind, b.Info().Kind),
		metadata.CompareVersions(b.Version(), a.Version()),
		cmp.Compare(a.Info().Architecture, b.Info().Architecture),
	)
}

// freePrefix names a release by its version, and by what else it takes to tell it apart.
func (s *Server) freePrefix(release *repo.Release) (string, error) {
	info := release.Info()
	name := urlSafe(release.Version())
	if info.Kind == api.KindNetInstall {
		name += "-" + string(info.Kind)
	}
	for _, other := range s.sites {
		otherArchitecture := other.release.Info().Architecture
		if other == s.sites[0] && info.Architecture != "" && info.Architecture != otherArchitecture {
			s.log.Warn("the sources differ in architecture; nodes of this one must use its own prefix as their mirror",
				"source", release.Source().Name(), "architecture", info.Architecture)
		}
		if other.prefix != releasesPrefix+name {
			continue
		}
		if info.Architecture == otherArchitecture {
			return "", fmt.Errorf("%s and %s are both Harvester %s; serve only one of them",
				other.release.Source().Name(), release.Source().Name(), release.Version())
		}
		name += "-" + urlSafe(info.Architecture)
	}
	return releasesPrefix + name, nil
}

// urlSafe makes text from an ISO fit for a route.
func urlSafe(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || strings.ContainsRune(".+-", r) {
			return r
		}
		return '_'
	}, text)
}

// Releases lists what is served, newest first. The first is also served at the root.
func (s *Server) Releases() []api.ServedRelease {
	served := make([]api.ServedRelease, len(s.sites))
	for i, site := range s.sites {
		info := site.release.Info()
		served[i] = api.ServedRelease{
			Version: info.Version(), Architecture: info.Architecture, Kind: info.Kind, Prefix: site.prefix, ISO: site.isoName(),
		}
	}
	return served
}
