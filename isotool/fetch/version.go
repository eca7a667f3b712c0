package fetch

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// VersionFileError reports a local path that cannot be read, or is too large to be a version.yaml.
// For a missing file it matches fs.ErrNotExist.
type VersionFileError struct {
	Path string
	Err  error
}

func (e *VersionFileError) Error() string { return e.Path + ": " + e.Err.Error() }
func (e *VersionFileError) Unwrap() error { return e.Err }

// ConflictError reports a version.yaml whose SHA-512 is not the one that the caller gave.
type ConflictError struct {
	// Location names the version.yaml, without credentials.
	Location      string
	Listed, Given string
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("%s has another checksum (%s) than the one given (%s); find out which is right", e.Location, e.Listed, e.Given)
}

// LoadVersion reads the version.yaml at a path or URL.
func LoadVersion(ctx context.Context, client *http.Client, location string) (metadata.Version, error) {
	name := httpio.RedactURL(location)
	data, err := readDocument(ctx, client, location)
	switch {
	case err != nil && httpio.IsURL(location):
		return metadata.Version{}, err
	case err != nil:
		return metadata.Version{}, &VersionFileError{name, readerr.WithoutPath(err)}
	case len(data) > metadata.MaxDocumentSize:
		return metadata.Version{}, &VersionFileError{name, fmt.Errorf("it is too large to be a version.yaml; the limit is %d MiB", metadata.MaxDocumentSize>>20)}
	}
	version, err := metadata.ParseVersion(data)
	if err != nil {
		return metadata.Version{}, fmt.Errorf("%s: %w", name, err)
	}
	return version, nil
}

// Resolve returns the URL and SHA-512 of the ISO that location stands for. A local path, or a URL
// that ends in .yaml or .yml, is loaded as a version.yaml. Any other URL is the ISO's own: it is
// not requested, and the Version has no name.
//
// The sum in given fills an empty ISOChecksum. One that differs from it is a *ConflictError. A
// malformed URL is an httpio.ErrInvalidURL.
func Resolve(ctx context.Context, client *http.Client, location string, given Checksums) (metadata.Version, error) {
	isURL := httpio.IsURL(location)
	if u, err := url.Parse(location); isURL && (err != nil || u.Host == "") {
		return metadata.Version{}, fmt.Errorf("%s: %w", httpio.RedactURL(location), httpio.ErrInvalidURL)
	}
	version := metadata.Version{ISOURL: location}
	if extension := strings.ToLower(path.Ext(FileName(location))); !isURL || extension == ".yaml" || extension == ".yml" {
		var err error
		if version, err = LoadVersion(ctx, client, location); err != nil {
			return metadata.Version{}, err
		}
	}
	sum, err := given.For(version.ISOURL)
	if err != nil {
		return metadata.Version{}, err
	}
	if sum != "" && version.ISOChecksum != "" && sum != version.ISOChecksum {
		return metadata.Version{}, &ConflictError{Location: httpio.RedactURL(location), Listed: version.ISOChecksum, Given: sum}
	}
	version.ISOChecksum = cmp.Or(version.ISOChecksum, sum)
	return version, nil
}
