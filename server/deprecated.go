package server

import (
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/extras"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// ExtraCatalogs returns the image catalogs that a server with these Config.Extras would have.
//
// Deprecated: Set Config.Extras and read [Server.Catalog], or open one archive or OCI layout with
// [repo.Indexer.ExtraCatalog].
func ExtraCatalogs(indexer *repo.Indexer, paths []string, architecture string) ([]*repo.Catalog, error) {
	set, err := extras.Open(indexer, paths, architecture)
	return set.Catalogs, err
}

// ExpandExtra returns the archives, layouts and charts that an entry of Config.Extras stands for.
//
// Deprecated: Put the directory itself in Config.Extras, and [New] expands it.
func ExpandExtra(path string) ([]string, error) {
	paths, _, err := extras.Expand(path)
	return paths, err
}
