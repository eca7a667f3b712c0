package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// OpenReleases returns these errors when its options do not fit its locations.
var (
	ErrIfMatchNeedsOneURL  = errors.New("an ETag or Last-Modified validator applies to exactly one source, which must be a URL")
	ErrSharedChecksum      = errors.New("there is one sum for several ISOs")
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
		sources = append(sources, expandFolder(location)...)
	}
	if options.IfMatch != "" && (len(sources) != 1 || !isotool.IsURL(sources[0])) {
		return nil, ErrIfMatchNeedsOneURL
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

// expandFolder returns the ISOs in a folder. An unpacked ISO, a folder with no ISO and any other
// location are returned as they are.
func expandFolder(location string) []string {
	if _, err := os.Stat(filepath.Join(location, metadata.ReleasePath)); err == nil {
		return []string{location}
	}
	entries, _ := os.ReadDir(location) // If the location is unreadable, opening it reports why.
	var isos []string
	for _, entry := range entries {
		if strings.EqualFold(filepath.Ext(entry.Name()), ".iso") && !strings.HasPrefix(entry.Name(), ".") {
			isos = append(isos, filepath.Join(location, entry.Name()))
		}
	}
	if len(isos) == 0 {
		return []string{location}
	}
	return isos
}
