package compare

import (
	"context"
	"io"
	"net/http"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// Options say how locations are read and indexed. The zero value works.
type Options struct {
	// HTTPClient returns the client for a URL, so that each host can get its own credentials.
	// If it is nil, a client without credentials is used.
	HTTPClient func(location string) (*http.Client, error)
	// Stdin, if set, is read as the list file for the location "-".
	Stdin io.Reader
	// CacheDir holds the indexes of archives. It defaults to repo.DefaultCacheDir.
	CacheDir string
	// OnIndexing, if set, is called when the indexing of a catalog starts, and the function that
	// it returns when that ends. progress may be called at any time in between.
	OnIndexing func(progress func() (done, total int64)) (stop func())
}

func (o Options) newIndexer() *repo.Indexer {
	if o.CacheDir == "" {
		return repo.NewIndexer(repo.DefaultCacheDir(), nil)
	}
	return repo.NewIndexer(o.CacheDir, nil)
}

// index waits until a catalog is indexed. Its error joins those of the failed archives.
func (o Options) index(ctx context.Context, catalog *repo.Catalog) error {
	if o.OnIndexing != nil {
		defer o.OnIndexing(catalog.Progress)()
	}
	return catalog.Wait(ctx)
}
