// Package content decides what a server serves: it opens the releases and the extras, follows their
// files as they change, and publishes each new state as a Snapshot.
package content

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// reloadSettle is how long a file must stay the same to be opened by a reload.
const reloadSettle = 250 * time.Millisecond

// Release is an opened release, with the sum in hex that its ISO must have, if any.
type Release struct {
	*repo.Release
	SHA512 string
}

// Config says what to serve.
type Config struct {
	// Releases are served as they are, and their sources stay the caller's.
	Releases []Release
	// Sources are ISOs and folders of ISOs, which Open opens.
	Sources []string
	Open    func(ctx context.Context, location string, atStart bool) (Release, error)
	Extras  []string
	// PollInterval is the time between scans. With zero there are none.
	PollInterval time.Duration
	LazyIndex    bool
	Indexer      *repo.Indexer
	// OnChange is given the first Snapshot during Open, and each later one from Follow.
	OnChange func(*Snapshot)
	// OnMismatch is called when an ISO that the server cannot do without fails its checksum.
	OnMismatch func(error)
	Log        *slog.Logger
}

// Content holds all that is open. Only Reload may be called while Follow runs.
type Content struct {
	config  Config
	sources []*sourceLocation
	extras  []*extraLocation
	// essential holds the releases whose mismatch ends the server.
	essential []*release
	// architecture is the one for which the extras are opened: that of the release at the root.
	architecture string
	current      *Snapshot
	// prefixes remembers under which prefix each ISO that is still there was last served.
	prefixes map[string]string

	reload, news chan struct{}
	closing      atomic.Bool
}

// Open opens everything and publishes the first Snapshot. It fails for a file that was named and
// cannot be served. A bad file in a folder that is polled is only reported.
func Open(ctx context.Context, config Config) (*Content, error) {
	c := &Content{config: config, current: &Snapshot{}, reload: make(chan struct{}, 1), news: make(chan struct{}, 1)}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Content) start(ctx context.Context) error {
	if err := c.startSources(ctx); err != nil {
		return err
	}
	if err := c.startExtras(ctx); err != nil {
		return err
	}
	c.publish(ctx)
	return nil
}

func (c *Content) polled() bool { return c.config.PollInterval > 0 }

// Follow takes up changes until ctx ends. Without a PollInterval it returns at once.
func (c *Content) Follow(ctx context.Context) {
	if !c.polled() {
		return
	}
	poll := time.NewTimer(c.config.PollInterval)
	defer poll.Stop()
	// A reload takes two scans, since a file is opened only when it has been seen twice.
	reloading := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.news:
		case <-c.reload:
			c.config.Log.Info("looking for changes")
			c.scan(ctx, true)
			c.retry()
			reloading = true
			poll.Reset(min(reloadSettle, c.config.PollInterval))
		case <-poll.C:
			c.scan(ctx, reloading)
			reloading = false
			poll.Reset(c.config.PollInterval)
		}
		if ctx.Err() == nil {
			c.publish(ctx)
		}
	}
}

// Reload makes Follow look at once, also at the ISOs that were named, and try again what has failed.
func (c *Content) Reload() { signal(c.reload) }

func (c *Content) wake() { signal(c.news) }

func signal(pending chan<- struct{}) {
	select {
	case pending <- struct{}{}:
	default:
	}
}

func (c *Content) scan(ctx context.Context, reloading bool) {
	var err error
	for _, l := range c.sources {
		err = errors.Join(err, l.Sweep())
		if reloading || l.isPolled() {
			l.Scan(ctx)
		}
	}
	for _, l := range c.extras {
		err = errors.Join(err, l.Sweep())
		l.Scan(ctx)
	}
	if err != nil {
		c.config.Log.Warn("a file that is no longer served could not be closed", "error", err)
	}
}

func (c *Content) retry() {
	for _, l := range c.sources {
		l.Retry()
	}
	for _, l := range c.extras {
		l.Retry()
	}
}

// Close stops all hashing and closes the sources. It leaves the catalogs to the Indexer's Close, so
// that their indexes stay in the cache.
func (c *Content) Close() (err error) {
	c.closing.Store(true)
	for _, l := range c.extras {
		err = errors.Join(err, l.Close())
	}
	for _, l := range c.sources {
		err = errors.Join(err, l.Close())
	}
	return err
}

// remove drops a catalog that is no longer served, with its indexes.
func (c *Content) remove(catalog *repo.Catalog) error {
	if c.closing.Load() {
		return nil
	}
	return c.config.Indexer.Remove(catalog)
}

// awaitIndex indexes a catalog, and waits out the faults that the indexer tries again.
func awaitIndex(ctx context.Context, catalog *repo.Catalog) error {
	for {
		err := catalog.Wait(ctx)
		if failure, failed := errors.AsType[*repo.ArchiveError](err); !failed || !failure.Temporary {
			return err
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Second):
		return nil
	}
}
