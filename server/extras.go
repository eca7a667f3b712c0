package server

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/charts"
)

var extraSuffixes = []string{".tar", ".tar.zst", ".tar.gz", ".tgz", ".tzst"}

// addExtras sorts the extras into charts and image catalogs, and returns the catalogs.
func (s *Server) addExtras(architecture string) ([]*repo.Catalog, error) {
	s.charts = &charts.Repository{}
	var catalogs []*repo.Catalog
	for _, given := range s.config.Extras {
		paths, err := ExpandExtra(given)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			if isChart, err := s.charts.Add(path); err != nil {
				return nil, err
			} else if isChart {
				continue
			}
			catalog, err := s.indexer.ExtraCatalog(path, architecture)
			if err != nil {
				return nil, err
			}
			catalogs = append(catalogs, catalog)
		}
	}
	return catalogs, nil
}

// ExtraCatalogs returns the image catalogs that a server with these Config.Extras would have.
func ExtraCatalogs(indexer *repo.Indexer, extras []string, architecture string) ([]*repo.Catalog, error) {
	return (&Server{config: Config{Extras: extras}, indexer: indexer}).addExtras(architecture)
}

// ExpandExtra returns the archives, layouts and charts that an entry of Config.Extras stands for.
func ExpandExtra(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("%w; give an image archive, an OCI layout, a Helm chart or a directory of those", err)
	}
	if !info.IsDir() || repo.IsLayout(path) {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		isArchive := slices.ContainsFunc(extraSuffixes, func(suffix string) bool { return strings.HasSuffix(child, suffix) })
		if (isArchive || repo.IsLayout(child)) && !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, child)
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no OCI layout and no file ending in %s; pack a chart with `helm package`",
			path, strings.Join(extraSuffixes, ", "))
	}
	return paths, nil
}
