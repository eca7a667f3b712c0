package content

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/isofolder"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/splitfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/checksum"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/endpoint"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/watch"
)

// sourceLocation is a folder of ISOs, or one release. Only a folder is polled: an ISO that was named
// is replaced by nothing but a reload, since an upgrade may be running from it.
type sourceLocation struct {
	watch.Location[*release]
	name     string
	isFolder bool
}

// isPolled is also true of a named ISO for as long as a reload has not been able to serve it.
func (l *sourceLocation) isPolled() bool { return l.isFolder || l.Files()[0].Fault != nil }

// release is an opened release, with its catalog and its background work.
type release struct {
	*repo.Release
	content  *Content
	catalog  *repo.Catalog
	checksum *checksum.Hasher
	// borrowed is set if the source is the caller's to close.
	borrowed bool
	atStart  bool
	// adopted is set once the release has been served.
	adopted bool
	// onTrial is set while the release leaves the root and the tags that it shares to the others.
	onTrial atomic.Bool

	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

func (c *Content) startSources(ctx context.Context) error {
	for _, given := range c.config.Releases {
		c.sources = append(c.sources, c.borrow(given))
	}
	for _, location := range c.config.Sources {
		c.sources = append(c.sources, c.watchSource(location))
	}
	var tolerated []error
	for _, l := range c.sources {
		for _, err := range l.Start(ctx) {
			if !l.isFolder || !c.polled() || ctx.Err() != nil || errors.Is(err, ErrSharedChecksum) {
				return err
			}
			tolerated = append(tolerated, err)
		}
	}
	// An ISO that is cut short may yet become whole. Any other fault is the user's to fix.
	served, conflicts := c.chooseReleases()
	if len(served) == 0 && len(tolerated) > 0 && !slices.ContainsFunc(tolerated, isIncomplete) {
		return tolerated[0]
	}
	if len(served) > 0 {
		c.architecture = served[0].Info().Architecture
	}
	for _, l := range c.sources {
		for _, r := range l.Served() {
			essential := !l.isFolder || !c.polled()
			if essential && conflicts[r] != nil {
				return conflicts[r]
			}
			if essential || len(served) == 1 && served[0] == r {
				c.essential = append(c.essential, r)
				r.tasks.Go(r.reportMismatch)
			}
		}
	}
	return nil
}

// ErrSharedChecksum is the error of Config.Open that fails the start even for an ISO in a folder.
var ErrSharedChecksum = errors.New("there is one sum for several ISOs")

func (c *Content) borrow(given Release) *sourceLocation {
	l := c.watchSource(given.Source().Name())
	l.isFolder, l.List = false, only(l.name)
	l.Stamp = func(string) (watch.Stamp, error) { return nil, nil }
	l.Open = func(context.Context, string, bool) (*release, error) {
		r := c.newRelease(given, true)
		r.borrowed = true
		return r, nil
	}
	return l
}

func (c *Content) watchSource(location string) *sourceLocation {
	l := &sourceLocation{name: location, isFolder: isofolder.Is(location)}
	l.List, l.Stamp, l.OnChecked = only(location), stampOfISO, c.wake
	if l.isFolder {
		l.List = func() (paths, warnings []string, err error) { return isofolder.Read(location) }
	}
	l.Open = func(ctx context.Context, path string, atStart bool) (*release, error) {
		opened, err := c.config.Open(ctx, path, atStart)
		if err != nil {
			return nil, err
		}
		return c.newRelease(opened, atStart), nil
	}
	return l
}

func only(path string) func() (paths, warnings []string, err error) {
	return func() (paths, warnings []string, err error) { return []string{path}, nil, nil }
}

// stampOfISO never changes for a URL, a device or a directory, which notice changes as they are read.
func stampOfISO(path string) (watch.Stamp, error) {
	if isotool.IsURL(path) {
		return nil, nil
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	return watch.StampOf(splitfile.Parts(path)...)
}

func (c *Content) newRelease(opened Release, atStart bool) *release {
	r := &release{Release: opened.Release, content: c, catalog: c.config.Indexer.Catalog(opened.Release), atStart: atStart}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.checksum = checksum.NewHasher(opened.Source(), opened.SHA512, checksum.Options{
		Go:  func(task func(context.Context)) { r.tasks.Go(func() { task(r.ctx) }) },
		Log: c.config.Log,
	})
	return r
}

// Check waits until the ISO has matched its expected sum, if it has one.
func (r *release) Check(ctx context.Context) error {
	if !r.checksum.Required() {
		return nil
	}
	r.checksum.Start()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-r.checksum.Done():
		return r.checksum.Err()
	}
}

func (r *release) reportMismatch() {
	if err := r.Check(r.ctx); err != nil && r.ctx.Err() == nil {
		r.content.config.OnMismatch(err)
	}
}

// failedCheck reports whether reportMismatch has an error to report, or has reported one.
func (r *release) failedCheck() bool {
	select {
	case <-r.checksum.Done():
		return r.checksum.Err() != nil && r.ctx.Err() == nil
	default:
		return false
	}
}

// adopt begins indexing. A release that is new to the server is on trial until all its images are
// there, so that one that is broken or slow to index takes nothing away from those that work.
func (r *release) adopt(isNew bool) {
	r.adopted = true
	if r.content.config.LazyIndex || r.atStart {
		return
	}
	r.catalog.Start()
	if !isNew {
		return
	}
	r.onTrial.Store(true)
	r.tasks.Go(func() {
		if awaitIndex(r.ctx, r.catalog) == nil && len(r.catalog.Images().Unavailable) == 0 {
			r.onTrial.Store(false)
		}
		r.content.wake()
	})
}

// state describes a release that is served under its prefix, though perhaps not with all its images.
func (r *release) state() (state api.SourceState, reason string) {
	if state, reason = stateOfImages(r.catalog); state == api.SourceServed && r.onTrial.Load() {
		return api.SourceChecking, "it is being indexed"
	}
	return state, reason
}

func (r *release) progress() string { return "its checksum is being checked" }

func (r *release) Intact(ctx context.Context) bool { return r.Source().Check(ctx) == nil }

func (r *release) Close() error {
	r.stop()
	r.tasks.Wait()
	err := r.content.remove(r.catalog)
	if r.borrowed {
		return err
	}
	return errors.Join(err, r.Source().Close())
}

func (r *release) input() endpoint.Input {
	return endpoint.Input{Release: r.Release, Checksum: r.checksum, Catalog: r.catalog, OnTrial: r.onTrial.Load()}
}

// chooseReleases returns the releases to serve, newest first, and the reason for each that is left
// out. Of two ISOs of one release, the one that is being served stays.
func (c *Content) chooseReleases() (chosen []*release, conflicts map[*release]error) {
	var incumbents, others []*release
	for _, l := range c.sources {
		for _, r := range l.Served() {
			if slices.ContainsFunc(c.current.inputs, func(input endpoint.Input) bool { return input.Release == r.Release }) {
				incumbents = append(incumbents, r)
			} else {
				others = append(others, r)
			}
		}
	}
	conflicts = map[*release]error{}
	for _, r := range slices.Concat(incumbents, others) {
		for _, earlier := range chosen {
			conflicts[r] = cmp.Or(conflicts[r], endpoint.Conflict(earlier.Release, r.Release))
		}
		if conflicts[r] == nil {
			chosen = append(chosen, r)
		}
	}
	slices.SortStableFunc(chosen, func(a, b *release) int { return endpoint.NewestFirst(a.input(), b.input()) })
	return chosen, conflicts
}
