package compare

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const maxListSize = 16 << 20

// source is an opened location. It is an ISO if iso is set, a repo if remote is set, and
// otherwise a list file.
type source struct {
	// name is the location without credentials.
	name   string
	iso    *repo.Release
	remote *repo.Client
	// release describes an ISO or a repo, and list holds the names of a list file.
	release api.Release
	list    []string
}

// open finds out what a location holds and opens it. The caller closes the source.
func open(ctx context.Context, location string, options Options) (*source, error) {
	switch {
	case httpio.IsURL(location):
		return openURL(ctx, location, options)
	case isotool.IsLocalSource(location):
		return openISO(ctx, location, location, nil)
	case location == "-" && options.Stdin != nil:
		return readList(location, options.Stdin)
	}
	file, err := os.Open(location)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readList(location, file)
}

func openURL(ctx context.Context, location string, options Options) (_ *source, err error) {
	var client *http.Client
	if options.HTTPClient != nil {
		if client, err = options.HTTPClient(location); err != nil {
			return nil, err
		}
	}
	name := httpio.RedactURL(location)
	switch strings.ToLower(path.Ext(name)) {
	case ".iso":
		return openISO(ctx, name, location, client)
	case ".txt":
		data, err := httpio.GetDocument(ctx, client, location, maxListSize)
		if err != nil {
			return nil, err
		}
		return readList(name, bytes.NewReader(data))
	}
	remote, err := repo.NewClient(location, client)
	if err != nil {
		return nil, err
	}
	release, repoErr := remote.Release(ctx)
	if repoErr == nil {
		return &source{name: name, remote: remote, release: release}, nil
	}
	// The URL of an ISO need not end in .iso. If it is no ISO either, it was most likely meant as a repo.
	if iso, err := openISO(ctx, name, location, client); err == nil {
		return iso, nil
	}
	return nil, repoErr
}

func openISO(ctx context.Context, name, location string, client *http.Client) (*source, error) {
	files, err := isotool.Open(ctx, location, isotool.Options{HTTPClient: client})
	if err != nil {
		return nil, err
	}
	iso, err := repo.ReadRelease(files)
	if err != nil {
		return nil, errors.Join(err, files.Close())
	}
	return &source{name: name, iso: iso, release: iso.Info()}, nil
}

// listError reports a location that is no release, and could not be read as a list either.
type listError struct {
	name string
	err  error
}

func (e *listError) Error() string { return e.name + ": " + e.err.Error() }
func (e *listError) Unwrap() error { return e.err }

func readList(name string, r io.Reader) (*source, error) {
	names, err := metadata.ParseImageList(r)
	if err != nil {
		return nil, &listError{name, err}
	}
	return &source{name: name, list: names}, nil
}

func (s *source) close() {
	if s.iso != nil {
		_ = s.iso.Source().Close() // It was only read, so a failure loses nothing.
	}
}

func (s *source) isRelease() bool { return s.iso != nil || s.remote != nil }

// images returns the source's image names and component versions.
func (s *source) images() (preload.ImageSet, error) {
	if !s.isRelease() {
		if len(s.list) == 0 {
			return preload.ImageSet{}, fmt.Errorf("%s: names no image; give a release's ISO or its whole list", s.name)
		}
		return preload.ImageSet{Label: s.name, Names: s.list}, nil
	}
	images, err := preload.ReleaseImageSet(s.release)
	if err != nil {
		return preload.ImageSet{}, fmt.Errorf("%s: %w", s.name, err)
	}
	return images, nil
}

// previousImages returns the images of an earlier version that the source lists.
func (s *source) previousImages(ctx context.Context, version string) (preload.ImageSet, error) {
	switch {
	case s.remote != nil:
		var diff api.Diff
		if err := s.remote.Get(ctx, "diff?from="+url.QueryEscape(version), &diff); err != nil {
			return preload.ImageSet{}, err
		}
		return preload.ImageSet{Label: version, Names: append(diff.Removed, diff.Kept...)}, nil
	case s.iso != nil:
		images, err := preload.PreviousImageSet(s.release, version, s.iso.Source())
		if err != nil {
			return preload.ImageSet{}, fmt.Errorf("%s: %w", s.name, err)
		}
		return images, nil
	}
	return preload.ImageSet{}, fmt.Errorf("%s: no such file, and the list file %s has no earlier versions; give the old ISO or its list", version, s.name)
}

// isVersion reports whether an old release is given as a version and not as a location. That is
// so if no file has that name, and the name does not look like a path or a URL.
func isVersion(old string) bool {
	if _, err := os.Stat(old); err == nil || old == "-" || strings.ContainsAny(old, `/\`) {
		return false
	}
	return !isotool.IsLocalSource(old) && !strings.HasSuffix(old, ".txt")
}
