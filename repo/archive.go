package repo

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/blobread"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/catalog"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/input"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/pack"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

// GroupExtra is the group of images that come from outside the ISO.
const GroupExtra = "extra"

const maxRetryInterval = 5 * time.Minute

// archive is one image archive and the state of its index.
type archive struct {
	api.Archive
	indexer *Indexer
	input   input.Archive
	// source names the ISO or directory that holds the archive. It is empty for an extra.
	source string
	// file is the archive's own file, if the indexer has opened one.
	file         io.Closer
	release      string
	kind         api.Kind
	architecture string
	// changed is an extra's pack.Origin.Changed.
	changed int64

	names     atomic.Pointer[nameTable]
	bytesDone atomic.Int64
	// workers are the archive's goroutines. They end with ctx.
	workers sync.WaitGroup
	ctx     context.Context
	stop    context.CancelFunc

	// The indexer's lock guards the rest.
	started bool
	state   api.IndexState
	pack    *pack.Pack
	slot    pack.Slot
	failure *ArchiveError
	// altered holds the blobs of pack whose bytes in the archive have gone wrong.
	altered map[digest.Digest]*blobread.AlteredError
	// awaited is set while a request waits for this archive's index.
	awaited bool
	// decoding is set once the archive holds the cache's lock and is being read.
	decoding bool
	// memory is the share of indexingMemory that it takes while it is indexed.
	memory int64
}

// keepIndexed indexes the archive, and does so again whenever the index turns out to be damaged.
func (a *archive) keepIndexed(ctx context.Context) {
	x := a.indexer
	retry := newBackOff()
	var damaged *pack.Pack
	for ctx.Err() == nil {
		loaded, err := a.load(ctx, damaged)
		if err == nil {
			a.publish(loaded)
			err := x.await(ctx, func() bool { return a.pack == nil })
			_ = loaded.Close()
			if err != nil {
				return
			}
			damaged = loaded
			continue
		}
		if ctx.Err() != nil || !a.fail(err).Temporary {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(retry.NextBackOff()):
			x.update(func() { a.state, a.failure = api.IndexPending, nil })
		}
	}
}

func newBackOff() backoff.BackOff {
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = 2*time.Second, maxRetryInterval
	return retry
}

func (a *archive) load(ctx context.Context, damaged *pack.Pack) (*pack.Pack, error) {
	sample, stamp, err := a.input.Identify(ctx)
	if err != nil {
		return nil, err
	}
	origin := pack.Origin{Archive: filepath.Base(a.Path), Release: a.release, Size: a.Size, Stamp: stamp, Changed: a.changed, Extra: a.Group == GroupExtra}
	// Two ISOs often hold the same archive. Their stamps differ, so each needs a slot of its own.
	key := sha256.Sum256(fmt.Appendf(sample, "\n%s\n%d\n%s\n%s\n%s", origin.Archive, a.Size, a.architecture, a.release, a.kind))
	slot := pack.NewSlot(a.indexer.cacheDir, fmt.Sprintf("%x", key[:16]))
	a.indexer.update(func() { a.slot = slot })
	if damaged == nil {
		cached, err := slot.Open(origin)
		if err == nil {
			return cached, nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			a.indexer.update(func() { a.noteRebuild(err) })
		}
	}
	if err := a.indexer.takeTurn(ctx, a, splice.Memory(scan.Window(sample))); err != nil {
		return nil, err
	}
	built, err := slot.Build(ctx, origin, damaged, func(cache catalog.Cache) (catalog.Catalog, error) { return a.build(ctx, cache) })
	if errors.Is(err, pack.ErrUnwritable) && damaged == nil && origin.Changed != 0 {
		// A read-only cache may have been copied together with its extras.
		origin.Changed = 0
		if cached, openErr := slot.Open(origin); openErr == nil {
			return cached, nil
		}
	}
	return built, err
}

func (a *archive) build(ctx context.Context, cache catalog.Cache) (catalog.Catalog, error) {
	stream, err := a.input.Stream(ctx)
	if err != nil {
		return catalog.Catalog{}, err
	}
	defer stream.Close()
	a.bytesDone.Store(0)
	a.indexer.update(func() { a.decoding = true })
	start := time.Now()
	built, err := catalog.Build(ctx, pacedReader{ctx, a, stream}, cache, a.architecture)
	if err == nil {
		a.indexer.log.Debug("indexed", "archive", a.Path, "images", len(built.Images), "took", time.Since(start).Round(time.Millisecond))
	}
	return built, err
}

func (a *archive) publish(loaded *pack.Pack) {
	a.names.Store(newNameTable(slices.Concat(a.Images, loaded.Names())))
	a.bytesDone.Store(a.Size)
	for _, warning := range a.warnings(loaded) {
		a.indexer.log.Warn("an archive may hold images that are of no use to the nodes", "reason", warning)
	}
	a.indexer.update(func() { a.state, a.pack, a.awaited, a.decoding = api.IndexReady, loaded, false, false })
	for _, name := range a.names.Load().all {
		if !loaded.Serves(name) {
			a.indexer.log.Error("an image cannot be served", "image", name, "error", a.imageFault(loaded, name))
		}
	}
}

// warnings names what an indexed archive holds and no node can use.
func (a *archive) warnings(indexed *pack.Pack) (warnings []string) {
	if indexed.Unnamed == nil && a.Group == GroupExtra {
		warnings = append(warnings, a.Path+": its cached index does not tell whether it holds images without a name or for other platforms; prune it from the cache to find out")
	}
	for _, id := range indexed.Unnamed {
		warnings = append(warnings, fmt.Sprintf("%s: the image %s has no name and is not served; save it under a full name such as example.com/app:v1", a.Path, id))
	}
	for _, name := range slices.Sorted(maps.Keys(indexed.Images)) {
		if image := indexed.Images[name]; !a.fitsNodes(image) {
			warnings = append(warnings, fmt.Sprintf("%s: %s is for %s and will not run on %s nodes; save it again for linux/%[4]s", a.Path, name, image.Platform, a.architecture))
		}
	}
	return warnings
}

// fitsNodes reports whether an image runs on the architecture that the archive is served for.
func (a *archive) fitsNodes(image api.Image) bool {
	system, architecture, _ := strings.Cut(image.Platform, "/")
	return catalog.RunsOn(ocispec.Platform{OS: system, Architecture: architecture}, a.architecture)
}

func (a *archive) fail(err error) *ArchiveError {
	failure := &ArchiveError{Path: a.Path, Err: err, Temporary: errors.Is(err, isotool.ErrRead) || errors.Is(err, pack.ErrUnwritable)}
	failure.extra = a.Group == GroupExtra
	a.indexer.log.Error("an archive cannot be served", "error", failure)
	a.indexer.update(func() { a.state, a.failure, a.awaited, a.decoding = api.IndexFailed, failure, false, false })
	return failure
}

// discard drops a pack that proved damaged, which makes keepIndexed build another.
func (a *archive) discard(damaged *pack.Pack, reason error) {
	a.indexer.update(func() {
		if a.pack == damaged {
			a.noteRebuild(reason)
			a.state, a.pack, a.altered = api.IndexPending, nil, nil
		}
	})
}

// noteRebuild records why a pack is built again. The caller holds the indexer's lock.
func (a *archive) noteRebuild(reason error) {
	x := a.indexer
	x.log.Warn("indexing again", "archive", a.Path, "reason", reason)
	if errors.Is(reason, pack.ErrDamaged) {
		x.damage.InCache++
		x.damage.LastInCache = fmt.Sprintf("%s: %v", a.Path, reason)
	}
}

// imageFault explains why an indexed archive does not yield one of its names.
func (a *archive) imageFault(indexed *pack.Pack, name string) *ArchiveError {
	if fault, found := indexed.Faults[name]; found {
		return &ArchiveError{Path: a.Path, Err: fmt.Errorf("image %s: %s", name, fault)}
	}
	return &ArchiveError{Path: a.Path, Err: fmt.Errorf("it lacks %s, which its list names", name)}
}

// settled reports that indexing has ended, well or not. The caller holds the indexer's lock.
func (a *archive) settled() bool { return a.state == api.IndexReady || a.state == api.IndexFailed }

// pacedReader counts an archive's bytes, and pauses while an awaited archive needs the cores.
type pacedReader struct {
	ctx     context.Context
	archive *archive
	stream  io.Reader
}

func (r pacedReader) Read(p []byte) (int, error) {
	if err := r.archive.indexer.giveWay(r.ctx, r.archive); err != nil {
		return 0, err
	}
	n, err := r.stream.Read(p)
	r.archive.bytesDone.Add(int64(n))
	return n, err
}
