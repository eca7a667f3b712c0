package content

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/endpoint"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/watch"
)

// describe gives the state of every file, and of each folder that cannot be listed.
func (c *Content) describe(releaseConflicts map[*release]error, extraConflicts map[*extra]error) (sources []api.SourceFile, warnings []string) {
	for _, l := range c.sources {
		sources = append(sources, describeLocation(&l.Location, l.name, api.SourceRelease, releaseConflicts)...)
		warnings = append(warnings, l.Warnings...)
	}
	for _, l := range c.extras {
		sources = append(sources, describeLocation(&l.Location, l.name, api.SourceExtra, extraConflicts)...)
		warnings = append(warnings, l.Warnings...)
	}
	return sources, warnings
}

type item interface {
	watch.Item
	comparable
	// progress says what the item waits for while it is under its check.
	progress() string
	// state describes the item once it has passed its check.
	state() (state api.SourceState, reason string)
}

func describeLocation[T item](l *watch.Location[T], name string, kind api.SourceKind, conflicts map[T]error) (sources []api.SourceFile) {
	if l.Err != nil {
		sources = append(sources, api.SourceFile{Path: name, Kind: kind, State: api.SourceBroken, Reason: l.Err.Error()})
	}
	var none T
	for _, file := range l.Files() {
		source := api.SourceFile{Path: file.Path, Kind: kind, State: api.SourceServed}
		if isotool.IsURL(file.Path) {
			source.Path = httpio.RedactURL(file.Path)
		}
		if file.Pending != none {
			source.State, source.Reason = api.SourceChecking, file.Pending.progress()
		} else if fault := cmp.Or(file.Fault, conflicts[file.Served]); fault != nil {
			source.State, source.Reason = stateOf(fault), fault.Error()
		} else if file.Served != none {
			source.State, source.Reason = file.Served.state()
		}
		sources = append(sources, source)
	}
	return sources
}

func stateOf(fault error) api.SourceState {
	switch {
	case errors.Is(fault, watch.ErrChanging):
		return api.SourceCopying
	case isIncomplete(fault):
		return api.SourceIncomplete
	default:
		return api.SourceBroken
	}
}

// stateOfImages calls a file broken if one of its images cannot be served, although the others are.
func stateOfImages(catalog *repo.Catalog) (state api.SourceState, reason string) {
	for _, image := range catalog.Images().Unavailable {
		if !image.Pending {
			return api.SourceBroken, image.Reason
		}
	}
	return api.SourceServed, ""
}

func isIncomplete(fault error) bool {
	return errors.Is(fault, isotool.ErrTruncated) || errors.Is(fault, repo.ErrCutShort) || errors.Is(fault, io.ErrUnexpectedEOF)
}

// logChanges logs each change once. It is silent about what was served from the start.
func (c *Content) logChanges(previous, next *Snapshot) {
	log, atStart := c.config.Log, previous.Charts == nil
	for _, file := range next.Sources {
		switch {
		case slices.Contains(previous.Sources, file):
		case file.State == api.SourceIncomplete, file.State == api.SourceBroken:
			log.Warn("a file cannot be served as it is", "state", file.State, "reason", file.Problem())
		case file.State == api.SourceServed && !atStart:
			log.Info("now serving", "path", file.Path)
		case file.State == api.SourceCopying:
			log.Info("waiting for a file to stop changing", "path", file.Path)
		}
	}
	for _, file := range previous.Sources {
		if !slices.ContainsFunc(next.Sources, func(other api.SourceFile) bool { return other.Path == file.Path }) {
			log.Info("no longer listed", "path", file.Path)
		}
	}
	for _, warning := range next.Warnings {
		if !slices.Contains(previous.Warnings, warning) {
			log.Warn("a file is not served", "reason", warning)
		}
	}
	for _, e := range next.Endpoints.Prefixed {
		known := slices.ContainsFunc(previous.inputs, func(input endpoint.Input) bool { return input.Release == e.Release })
		if architecture := e.Release.Info().Architecture; !known && architecture != "" && architecture != c.architecture {
			log.Warn("the sources differ in architecture; nodes of this architecture must use this prefix as their mirror",
				"source", e.Release.Source().Name(), "architecture", architecture, "prefix", e.Prefix)
		}
	}
}
