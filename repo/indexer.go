package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/localfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/blobread"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/input"
)

// Indexer indexes archives into one cache directory, within one memory budget.
type Indexer struct {
	cacheDir string
	log      *slog.Logger
	// decoders bounds the memory of the requests that decode a layer on the fly.
	decoders *blobread.Decoders

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu sync.Mutex
	// changed is closed and replaced whenever an archive's state changes.
	changed  chan struct{}
	archives []*archive
	extras   []io.Closer
}

// NewIndexer returns an Indexer that keeps its indexes under cacheDir, or under
// DefaultCacheDir if that is empty. A nil logger discards.
func NewIndexer(cacheDir string, log *slog.Logger) *Indexer {
	if cacheDir == "" {
		cacheDir = DefaultCacheDir()
	}
	ctx, stop := context.WithCancel(context.Background())
	return &Indexer{
		cacheDir: cacheDir,
		log:      cmp.Or(log, slog.New(slog.DiscardHandler)),
		decoders: blobread.NewDecoders(),
		ctx:      ctx,
		stop:     stop,
		changed:  make(chan struct{}),
	}
}

// CacheDir is where the indexes are kept.
func (x *Indexer) CacheDir() string { return x.cacheDir }

// Catalog returns the catalog of a release's images. Indexing begins at its first use.
func (x *Indexer) Catalog(release *Release) *Catalog {
	source, catalog := release.Source(), &Catalog{indexer: x}
	for _, listed := range release.Info().Archives {
		catalog.archives = append(catalog.archives, x.add(&archive{
			Archive:      listed,
			release:      release.Version(),
			kind:         release.Info().Kind,
			architecture: release.Info().Architecture,
			input:        input.InSource(source, listed.Path, listed.Size),
		}))
	}
	return catalog
}

// ExtraCatalog returns the catalog of an image archive or an OCI layout directory. Of an
// image with several platforms it takes architecture, or this machine's if that is empty.
func (x *Indexer) ExtraCatalog(path, architecture string) (*Catalog, error) {
	extra := &archive{Archive: api.Archive{Group: GroupExtra, Path: path}, architecture: cmp.Or(architecture, runtime.GOARCH)}
	if IsLayout(path) {
		layout, size, err := input.Layout(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		extra.input, extra.Size = layout, size
	} else {
		file, err := localfile.Open(path)
		if err != nil {
			return nil, err
		}
		x.update(func() { x.extras = append(x.extras, file) })
		extra.input, extra.Size = input.Standalone(file), file.Size()
	}
	return &Catalog{indexer: x, archives: []*archive{x.add(extra)}}, nil
}

// IsLayout reports whether path is an OCI layout directory.
func IsLayout(path string) bool {
	_, err := os.Stat(filepath.Join(path, "oci-layout"))
	return err == nil
}

// Close stops indexing and releases the cache. Blobs that are open stay readable.
func (x *Indexer) Close() error {
	x.update(x.stop) // Stopping under the lock means that no worker can start during the wait.
	x.workers.Wait()
	var err error
	for _, file := range x.extras {
		err = errors.Join(err, file.Close())
	}
	return err
}

func (x *Indexer) add(a *archive) *archive {
	a.indexer, a.state = x, api.IndexPending
	a.names.Store(newNameTable(a.Images))
	x.update(func() { x.archives = append(x.archives, a) })
	return a
}

// update changes state under the lock and wakes everything that waits.
func (x *Indexer) update(change func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	change()
	x.broadcast()
}

func (x *Indexer) broadcast() {
	close(x.changed)
	x.changed = make(chan struct{})
}

// await calls done under the lock after every change of state, until it reports true.
func (x *Indexer) await(ctx context.Context, done func() bool) error {
	for {
		x.mu.Lock()
		finished, changed := done(), x.changed
		x.mu.Unlock()
		if finished {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-x.ctx.Done():
			return x.ctx.Err()
		}
	}
}
