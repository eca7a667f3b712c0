package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/isofolder"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/content"
)

// OpenReleases returns these errors when its options do not fit its locations.
var (
	ErrIfMatchNeedsOneURL  = errors.New("an ETag or Last-Modified validator applies to exactly one source, which must be a URL")
	ErrSharedChecksum      = content.ErrSharedChecksum
	ErrChecksumOfDirectory = errors.New("is a directory, which has no checksum")
)

// OpenOptions configures OpenReleases. Every field is optional. The functions are called for each
// source, because the ISOs in a folder are not known before it has been read.
type OpenOptions struct {
	// SHA512 returns the sum in hex that the ISO at location must have, or "" for no check.
	SHA512 func(location string) (string, error)
	// HTTPClient returns the client for a location that is a URL, with that host's credentials.
	HTTPClient func(url string) (*http.Client, error)
	// IfMatch is an ETag or Last-Modified date that the one URL must still have.
	IfMatch string
}

// OpenReleases opens sources for [Config.Releases]. A location is anything that [isotool.Open]
// takes, or a folder of ISOs. The caller closes each release's source; after an error, none is open.
func OpenReleases(ctx context.Context, locations []string, options OpenOptions) ([]Release, error) {
	var sources []string
	for _, location := range locations {
		if isos := isofolder.List(location); len(isos) > 0 {
			sources = append(sources, isos...)
		} else {
			sources = append(sources, location)
		}
	}
	if err := options.checkIfMatch(sources); err != nil {
		return nil, err
	}
	var releases []Release
	for _, location := range sources {
		release, err := openRelease(ctx, location, options, releases)
		if err != nil {
			for _, opened := range releases {
				err = errors.Join(err, opened.Source().Close())
			}
			return nil, err
		}
		releases = append(releases, release)
	}
	return releases, nil
}

func (o OpenOptions) checkIfMatch(locations []string) error {
	if o.IfMatch != "" && (len(locations) != 1 || !isotool.IsURL(locations[0])) {
		return ErrIfMatchNeedsOneURL
	}
	return nil
}

// opener returns the function that opens Config.Sources. A sum is held against the others only at
// the start, since a later ISO may be the successor of the one that had it.
func (o OpenOptions) opener() func(ctx context.Context, location string, atStart bool) (content.Release, error) {
	var earlier []Release
	return func(ctx context.Context, location string, atStart bool) (content.Release, error) {
		if !atStart {
			earlier = nil
		}
		release, err := openRelease(ctx, location, o, earlier)
		earlier = append(earlier, Release{SHA512: release.SHA512})
		return content.Release(release), err
	}
}

func openRelease(ctx context.Context, location string, options OpenOptions, earlier []Release) (release Release, err error) {
	if options.SHA512 != nil {
		if release.SHA512, err = options.SHA512(location); err != nil {
			return Release{}, err
		}
	}
	// Two ISOs cannot have the same sum, and the server would find that out only after hashing both.
	if release.SHA512 != "" && slices.ContainsFunc(earlier, func(other Release) bool { return other.SHA512 == release.SHA512 }) {
		return Release{}, ErrSharedChecksum
	}
	source, err := openSource(ctx, location, options)
	if err != nil {
		return Release{}, err
	}
	if release.Release, err = repo.ReadRelease(source); err != nil {
		return Release{}, errors.Join(err, source.Close())
	}
	if release.SHA512 != "" && source.IsDir() {
		return Release{}, errors.Join(fmt.Errorf("%s %w", location, ErrChecksumOfDirectory), source.Close())
	}
	return release, nil
}

func openSource(ctx context.Context, location string, options OpenOptions) (*isotool.Source, error) {
	sourceOptions := isotool.Options{IfMatch: options.IfMatch}
	if isotool.IsURL(location) && options.HTTPClient != nil {
		var err error
		if sourceOptions.HTTPClient, err = options.HTTPClient(location); err != nil {
			return nil, err
		}
	}
	return isotool.Open(ctx, location, sourceOptions)
}
