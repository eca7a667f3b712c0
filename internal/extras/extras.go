// Package extras opens what an operator adds to a release: image archives, OCI layouts, Helm
// charts, and directories of those. The server and the workload check both use it, so that they
// agree on which images the extras hold.
package extras

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

var archiveSuffixes = []string{".tar", ".tar.zst", ".tar.gz", ".tgz", ".tzst"}

// Set is the opened extras, in the order in which they were given.
type Set struct {
	// Catalogs has one entry for each image archive or OCI layout. Open does not index them.
	Catalogs []*repo.Catalog
	Charts   []Chart
}

// Open sorts the given files and directories into image catalogs and charts. Of an image that
// has several platforms, a catalog holds the one for architecture.
func Open(indexer *repo.Indexer, given []string, architecture string) (Set, error) {
	var set Set
	for _, entry := range given {
		paths, err := Expand(entry)
		if err != nil {
			return Set{}, err
		}
		for _, path := range paths {
			if err := set.add(indexer, path, architecture); err != nil {
				return Set{}, err
			}
		}
	}
	return set, nil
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

// Expand returns the archives, OCI layouts and charts in a directory. A file or an OCI layout
// is returned as it is.
func Expand(path string) ([]string, error) {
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
		isArchive := slices.ContainsFunc(archiveSuffixes, func(suffix string) bool { return strings.HasSuffix(child, suffix) })
		if (isArchive || repo.IsLayout(child)) && !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, child)
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no OCI layout and no file ending in %s; pack a chart with `helm package`",
			path, strings.Join(archiveSuffixes, ", "))
	}
	return paths, nil
}
