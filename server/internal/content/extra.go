package content

import (
	"context"
	"os"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/extras"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/watch"
)

// extraLocation is one entry of Config.Extras.
type extraLocation struct {
	watch.Location[*extra]
	name string
}

// extra is an opened image archive, OCI layout or chart.
type extra struct {
	extras.Set
	content *Content
	path    string
	// lazy is set if indexing must wait for a request that needs it.
	lazy bool
}

func (c *Content) startExtras(ctx context.Context) error {
	for _, location := range c.config.Extras {
		l := c.watchExtras(location)
		c.extras = append(c.extras, l)
		errs := l.Start(ctx)
		_, conflicts := c.chooseExtras()
		for _, e := range l.Served() {
			if conflicts[e] != nil {
				errs = append(errs, conflicts[e])
			}
		}
		if len(errs) > 0 && (!c.polled() || l.Err != nil || !isFolderOfExtras(location)) {
			return errs[0]
		}
	}
	return nil
}

func isFolderOfExtras(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() && !repo.IsLayout(path)
}

func (c *Content) watchExtras(location string) *extraLocation {
	list := extras.Expand
	if c.polled() {
		list = extras.List // An empty folder is no mistake if it will be looked at again.
	}
	l := &extraLocation{name: location}
	l.List = func() (paths, warnings []string, err error) { return list(location) }
	l.Stamp = func(path string) (watch.Stamp, error) { return watch.StampOf(path) }
	l.OnChecked = c.wake
	l.Open = func(_ context.Context, path string, atStart bool) (*extra, error) {
		set, err := extras.Open(c.config.Indexer, []string{path}, c.architecture)
		if err != nil {
			return nil, err
		}
		return &extra{Set: set, content: c, path: path, lazy: atStart && c.config.LazyIndex}, nil
	}
	return l
}

func (e *extra) catalog() *repo.Catalog { return e.content.config.Indexer.Join(e.Catalogs...) }

// Check indexes the extra. Its names are unknown until then, so serving it earlier would make every
// request for an unknown name wait.
func (e *extra) Check(ctx context.Context) error {
	isPending := func(archive api.ArchiveStatus) bool { return archive.State == api.IndexPending }
	for e.lazy && slices.ContainsFunc(e.catalog().Status(), isPending) {
		if err := pause(ctx); err != nil {
			return err
		}
	}
	return awaitIndex(ctx, e.catalog())
}

// progress says what an extra that is under its check waits for.
func (e *extra) progress() string {
	for _, archive := range e.catalog().Status() {
		if archive.Error != "" {
			return archive.Error
		}
	}
	return "it is being indexed"
}

func (e *extra) state() (api.SourceState, string) { return stateOfImages(e.catalog()) }

func (e *extra) Intact(context.Context) bool { return len(e.catalog().LostFiles()) == 0 }

func (e *extra) Close() error { return e.content.remove(e.catalog()) }

// chooseExtras returns the extras to serve, in the order in which they were given, and the reason
// for each that is left out. Of two charts with one name and version, the one that is being served stays.
func (c *Content) chooseExtras() (chosen []*extra, conflicts map[*extra]error) {
	for _, l := range c.extras {
		chosen = append(chosen, l.Served()...)
	}
	var merged extras.Set
	conflicts = map[*extra]error{}
	for _, incumbent := range []bool{true, false} {
		for _, e := range chosen {
			if slices.Contains(c.current.extras, e) == incumbent {
				conflicts[e] = merged.Merge(e.path, e.Set)
			}
		}
	}
	return slices.DeleteFunc(chosen, func(e *extra) bool { return conflicts[e] != nil }), conflicts
}
