// Package repo opens a Harvester release: its files, the catalog of its images, and their
// blobs, which it serves out of the ISO's own archives. It also has the client for a
// remote repo.
package repo

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/isofolder"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Release is one Harvester release, as its metadata describes it.
type Release struct {
	source   *isotool.Source
	metadata metadata.Release
	info     api.Release
}

// ReadRelease reads a source's metadata and image lists. It decodes no archive. The source
// stays the caller's to close.
func ReadRelease(source *isotool.Source) (*Release, error) {
	release := &Release{source: source}
	if err := release.read(); err != nil {
		return nil, explainUnreadable(source, err)
	}
	return release, nil
}

// explainUnreadable adds the next step that fits the kind of source.
func explainUnreadable(source *isotool.Source, err error) error {
	switch {
	case source.IsDir() && errors.Is(err, metadata.ErrNotHarvester):
		return fmt.Errorf("%s: %w; %s", source.Name(), err, isofolder.Advice(source.Name()))
	case !source.IsDir() && errors.Is(err, metadata.ErrNotText):
		// The usual advice is to save the file again, which nobody can do inside an ISO.
		file, _, _ := strings.Cut(err.Error(), ": ")
		return fmt.Errorf("%s is damaged: %s in it is %w; verify it with its published SHA-512", source.Name(), file, metadata.ErrNotText)
	}
	return fmt.Errorf("%s: %w", source.Name(), err)
}

func (r *Release) read() (err error) {
	if r.metadata, err = metadata.ReadRelease(r.source); err != nil {
		return err
	}
	bundle, err := metadata.ReadBundle(r.source)
	if err != nil {
		return err
	}
	earlier, err := metadata.ListedVersions(r.source)
	if err != nil {
		return err
	}
	r.info = api.Release{
		Release:      r.metadata.Map(),
		Architecture: bundle.Architecture(),
		Kind:         api.KindFull,
		UpgradeFrom:  append([]string{}, earlier...),
		Archives:     []api.Archive{},
	}
	if bundle.NetInstall() {
		r.info.Kind = api.KindNetInstall
	}
	for _, entry := range bundle.Entries {
		archive, err := r.readArchive(entry)
		if err != nil {
			return err
		}
		r.info.Archives = append(r.info.Archives, archive)
	}
	return nil
}

func (r *Release) readArchive(entry metadata.BundleEntry) (api.Archive, error) {
	// Without its list an archive's images would look removed, so that is fatal.
	names, err := metadata.ReadImageList(r.source, entry.List)
	if err != nil {
		return api.Archive{}, err
	}
	archive := api.Archive{Group: entry.Group, Path: entry.Archive, List: entry.List, Images: append([]string{}, names...)}
	// A missing archive is not fatal: indexing reports it, and the others are still served.
	switch info, err := r.source.Stat(entry.Archive); {
	case err == nil:
		archive.Size = info.Size()
	case !errors.Is(err, fs.ErrNotExist):
		return api.Archive{}, err
	}
	return archive, nil
}

// Source holds the release's files.
func (r *Release) Source() *isotool.Source { return r.source }

// Metadata is the content of the release file.
func (r *Release) Metadata() metadata.Release { return r.metadata }

// Info describes the release. Callers must not change what it returns.
func (r *Release) Info() api.Release { return r.info }

// Version is the release's Harvester version.
func (r *Release) Version() string { return r.metadata.Harvester() }

// Names returns the sorted union of the release's image lists.
func (r *Release) Names() []string {
	var names []string
	for _, archive := range r.info.Archives {
		names = append(names, archive.Images...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
