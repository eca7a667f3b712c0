package content

import (
	"context"
	"maps"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/extras"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/charts"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/endpoint"
)

// Snapshot is what is served at one moment. It never changes, so a request sees one state throughout.
type Snapshot struct {
	Endpoints endpoint.Set
	Charts    *charts.Repository
	// Sources has the state of every ISO and extra.
	Sources []api.SourceFile
	// Warnings names the files in the folders that are passed over.
	Warnings []string
	// Suspended gives the reason for each prefix whose ISO is still there, and is not served for now.
	Suspended map[string]string

	inputs []endpoint.Input
	extras []*extra
}

// publish hands on a new Snapshot, if anything has changed.
func (c *Content) publish(ctx context.Context) {
	previous, next := c.current, &Snapshot{}
	if previous.Charts != nil { // The first Snapshot has all that the start has accepted.
		c.collect()
		if slices.ContainsFunc(c.essential, (*release).failedCheck) {
			return // The server is ending with that error.
		}
	}
	releases, releaseConflicts := c.chooseReleases()
	for _, r := range releases {
		if !r.adopted {
			r.adopt(!slices.ContainsFunc(previous.inputs, func(input endpoint.Input) bool {
				return !input.OnTrial && endpoint.Conflict(input.Release, r.Release) != nil
			}))
		}
		next.inputs = append(next.inputs, r.input())
	}
	root := max(0, slices.IndexFunc(next.inputs, func(input endpoint.Input) bool { return !input.OnTrial }))
	if len(releases) > 0 && releases[root].Info().Architecture != c.architecture {
		c.architecture = releases[root].Info().Architecture
		for _, l := range c.extras {
			l.Reopen(ctx)
		}
	}
	var extraConflicts map[*extra]error
	next.extras, extraConflicts = c.chooseExtras()
	next.Sources, next.Warnings = c.describe(releaseConflicts, extraConflicts)
	if previous.Charts != nil && next.sameAs(previous) {
		return
	}

	var merged extras.Set
	for _, e := range next.extras {
		_ = merged.Merge(e.path, e.Set) // chooseExtras has left out those that conflict.
	}
	next.Charts = charts.NewRepository(merged.Charts)
	next.Endpoints = endpoint.NewSet(next.inputs, merged.Catalogs, c.config.Indexer)
	next.Suspended = c.suspended(next)
	c.current = next
	c.config.OnChange(next)
	c.logChanges(previous, next)
}

func (c *Content) collect() {
	for _, l := range c.sources {
		l.Collect()
	}
	for _, l := range c.extras {
		l.Collect()
	}
}

func (s *Snapshot) sameAs(other *Snapshot) bool {
	return slices.Equal(s.inputs, other.inputs) && slices.Equal(s.extras, other.extras) &&
		slices.Equal(s.Sources, other.Sources) && slices.Equal(s.Warnings, other.Warnings)
}

// suspended lets a release that is being overwritten answer 503. Harvester's scripts take a 404 as
// permission to skip a step.
func (c *Content) suspended(next *Snapshot) map[string]string {
	prefixes, suspended := map[string]string{}, map[string]string{}
	for _, file := range next.Sources {
		if prefix, known := c.prefixes[file.Path]; known {
			prefixes[file.Path], suspended[prefix] = prefix, file.Problem()
		}
	}
	for _, e := range next.Endpoints.Prefixed {
		prefixes[e.Release.Source().Name()] = e.Prefix
		delete(suspended, e.Prefix)
	}
	maps.DeleteFunc(suspended, func(_, problem string) bool { return problem == "" })
	c.prefixes = prefixes
	return suspended
}
