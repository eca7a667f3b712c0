package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/localfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/blobread"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/input"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/pack"
)

// Indexer indexes archives into one cache directory, within one memory budget.
type Indexer struct {
	cacheDir string
	log      *slog.Logger
	// decoders bounds the memory of the requests that decode a layer on the fly.
	decoders *blobread.Decoders

	ctx  context.Context
	stop context.CancelFunc

	mu sync.Mutex
	// changed is closed and replaced whenever an archive's state changes.
	changed  chan struct{}
	archives []*archive
	damage   Damage
}

// Damage counts what an Indexer has found wrong since it was made.
type Damage struct {
	// InCache counts the damaged indexes, which are built again. LastInCache describes the latest.
	InCache     int64
	LastInCache string
	// InSources counts the layers whose bytes in an ISO or an extra were no longer the indexed ones.
	InSources int64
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

// Damage reports what has been found wrong so far.
func (x *Indexer) Damage() Damage {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.damage
}

// Join is [Catalog.Join] for any number of catalogs, which may be none.
func (x *Indexer) Join(catalogs ...*Catalog) *Catalog {
	return (&Catalog{indexer: x}).Join(catalogs...)
}

// Catalog returns the catalog of a release's images. Indexing begins at its first use.
func (x *Indexer) Catalog(release *Release) *Catalog {
	source, catalog := release.Source(), &Catalog{indexer: x}
	for _, listed := range release.Info().Archives {
		catalog.archives = append(catalog.archives, x.add(&archive{
			Archive:      listed,
			source:       source.Name(),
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
		layout, size, changed, err := input.Layout(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		extra.input, extra.Size, extra.changed = layout, size, changed
	} else {
		file, err := localfile.Open(path)
		if err != nil {
			return nil, err
		}
		extra.file, extra.input, extra.Size = file, input.Standalone(file), file.Size()
		extra.changed = localfile.ChangeTime(path)
	}
	return &Catalog{indexer: x, archives: []*archive{x.add(extra)}}, nil
}

// IsLayout reports whether path is an OCI layout directory.
func IsLayout(path string) bool {
	_, err := os.Stat(filepath.Join(path, "oci-layout"))
	return err == nil
}

// Close stops indexing and releases the cache. Blobs that are open stay readable.
func (x *Indexer) Close() (err error) {
	var archives []*archive
	x.update(func() {
		x.stop() // Stopping under the lock means that no worker can start during the wait.
		archives = slices.Clone(x.archives)
	})
	for _, a := range archives {
		err = errors.Join(err, a.close())
	}
	return err
}

// Remove is for a catalog whose files are gone for good. It stops their indexing, closes them, and
// deletes the indexes that no other catalog of x uses. Blobs that are open stay readable, and later
// lookups fail with a temporary *ArchiveError.
func (x *Indexer) Remove(catalog *Catalog) (err error) {
	for _, a := range catalog.archives {
		retire := func() {
			a.stop()
			a.state, a.pack, a.altered = api.IndexFailed, nil, nil
			a.failure = &ArchiveError{Path: a.Path, Err: errors.New("it is no longer served"), Temporary: true}
		}
		x.update(retire)
		err = errors.Join(err, a.close())
		var shared bool
		x.update(func() {
			retire() // The worker may have changed the state as it ended.
			x.archives = slices.DeleteFunc(x.archives, func(other *archive) bool { return other == a })
			shared = slices.ContainsFunc(x.archives, func(other *archive) bool { return other.slot == a.slot })
		})
		if !shared && a.slot != (pack.Slot{}) {
			_ = a.slot.Remove() // A cache that is busy or read-only keeps the index, for `cache prune`.
		}
	}
	return err
}

// close waits for the workers of an archive that has been stopped, and closes its file.
func (a *archive) close() error {
	a.workers.Wait()
	if a.file == nil {
		return nil
	}
	return a.file.Close()
}

func (x *Indexer) add(a *archive) *archive {
	a.indexer, a.state = x, api.IndexPending
	a.ctx, a.stop = context.WithCancel(x.ctx)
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
