// Package extras opens what an operator adds to a release: image archives, OCI layouts, Helm
// charts, and directories of those. The server and the workload check both use it, so that they
// agree on which images the extras hold.
package extras

import (
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// Set is the opened extras, in the order in which they were given.
type Set struct {
	// Catalogs has one entry for each image archive or OCI layout. Open does not index them.
	Catalogs []*repo.Catalog
	Charts   []Chart
	// Warnings names each file in a given directory that is none of those.
	Warnings []string
}

// Open sorts the given files and directories into image catalogs and charts. Of an image that
// has several platforms, a catalog holds the one for architecture.
func Open(indexer *repo.Indexer, given []string, architecture string) (Set, error) {
	var set Set
	for _, entry := range given {
		paths, warnings, err := Expand(entry)
		if err != nil {
			return Set{}, err
		}
		set.Warnings = append(set.Warnings, warnings...)
		for _, path := range paths {
			if err := set.add(indexer, path, architecture); err != nil {
				return Set{}, err
			}
		}
	}
	return set, nil
}

// Merge adds the catalogs and charts of other, which was opened from path.
func (s *Set) Merge(path string, other Set) error {
	for _, chart := range other.Charts {
		if err := s.addChart(path, chart); err != nil {
			return err
		}
	}
	s.Catalogs = append(s.Catalogs, other.Catalogs...)
	return nil
}

func (s *Set) add(indexer *repo.Indexer, path, architecture string) error {
	chart, isChart, err := readChart(path)
	if err != nil {
		return err
	}
	if isChart {
		return s.addChart(path, chart)
	}
	catalog, err := indexer.ExtraCatalog(path, architecture)
	if err != nil {
		return err
	}
	s.Catalogs = append(s.Catalogs, catalog)
	return nil
}
