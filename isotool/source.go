// Package isotool reads an ISO 9660 image in a file, on a block device or behind a URL as an
// fs.FS, with no mount and no privileges. A directory serves as a source too. The package
// also hashes, extracts and downloads images.
package isotool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/splitfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/health"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/medium"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/tree"
)

// Extent is a run of a file's bytes within the image.
type Extent = iso.Extent

// Options holds the settings for URL sources. The zero value works.
type Options struct {
	// HTTPClient defaults to that of NewHTTPClient with no options.
	HTTPClient *http.Client
	// IfMatch is an ETag or Last-Modified date that the URL must still have.
	IfMatch string

	retry httpio.Limits
}

// Source is an opened ISO or directory. It is safe for concurrent use.
type Source struct {
	name   string
	tree   tree.Tree
	image  *tree.Image // nil for a directory
	health *health.Monitor
	// lifetime bounds the reads that come through fs.FS, which has no context.
	lifetime context.Context
	end      context.CancelFunc
}

// Open opens an ISO file, a block device, a directory or an http(s) URL. Given one part of a split
// ISO, such as FILE.001, it reads all the parts as one image; a missing or short one is an
// ErrMissingPart that names it. It reads the image's directories and nothing else. The context
// bounds only the opening.
func Open(ctx context.Context, location string, opts Options) (*Source, error) {
	s := &Source{name: location, health: &health.Monitor{}}
	var image *medium.Image
	var err error
	if IsURL(location) {
		s.name = httpio.RedactURL(location)
		image, err = medium.OpenRemote(ctx, httpio.Request{
			Client: opts.HTTPClient, URL: location,
			Version: httpio.Version{Validator: opts.IfMatch}, Limits: cmp.Or(opts.retry, httpio.ShortRetries()),
		}, s.health)
	} else if info, statErr := os.Stat(location); statErr == nil && info.IsDir() {
		s.tree, err = tree.OpenDirectory(location, s.health)
	} else {
		image, err = medium.OpenLocal(location, s.health)
	}
	switch {
	case errors.Is(err, ErrRead):
		return nil, err
	case errors.Is(err, fs.ErrNotExist):
		advice := "give an ISO file, a block device, a directory or an http(s) URL"
		if first := splitfile.FirstOf(location); first != "" {
			advice = "its parts are there, so give " + first
		}
		return nil, fmt.Errorf("%s: %w; %s", s.name, readerr.WithoutPath(err), advice)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", s.name, readerr.WithoutPath(err))
	}
	if image != nil {
		s.image = &tree.Image{Image: image}
		s.tree = s.image
	}
	s.lifetime, s.end = context.WithCancel(context.WithoutCancel(ctx))
	s.health.Watch(s.lifetime, s.name, s.tree.Probe)
	return s, nil
}

// Name is the source's location for messages: a URL is shown without credentials and query.
func (s *Source) Name() string { return s.name }

// Validator is the ETag or Last-Modified date that every read of a URL must match. It is empty
// for other sources, and for a server that sends neither.
func (s *Source) Validator() string {
	if s.IsDir() {
		return ""
	}
	return s.image.Validator
}

// IsDir reports whether the source is a directory, which has no image to hash or serve whole.
func (s *Source) IsDir() bool { return s.image == nil }

// VolumeSize is the length that the image declares, or 0 for a directory. The file or device
// may be longer.
func (s *Source) VolumeSize() int64 {
	if s.IsDir() {
		return 0
	}
	return s.image.Volume.Size
}

// Stamp returns a short text that differs whenever the file's bytes may have changed, and
// stays the same across restarts and moves. It reads none of them.
func (s *Source) Stamp(name string) (string, error) {
	return atPath(s, "stamp", name, true, s.tree.Stamp)
}

// OpenFile opens a regular file for one request, whose context bounds its reads. Symbolic
// links are followed within the source; one that leaves it counts as missing.
func (s *Source) OpenFile(ctx context.Context, name string) (File, error) {
	return atPath(s, "open", name, true, func(resolved string) (File, error) {
		return s.openRegular(ctx, name, resolved)
	})
}

// OpenImage opens the bytes of the whole file or device, padding included.
func (s *Source) OpenImage(ctx context.Context) (File, error) {
	if s.IsDir() {
		return nil, fmt.Errorf("%s: %w", s.name, ErrNoImage)
	}
	f, err := s.image.OpenWhole(ctx, s.name)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Extents says where a file's bytes lie in the image. An empty file has none.
func (s *Source) Extents(name string) ([]Extent, error) {
	if s.IsDir() {
		return nil, fmt.Errorf("%s: %w", s.name, ErrNoImage)
	}
	return atPath(s, "extents", name, true, s.image.Extents)
}

// Check returns nil while the source is healthy. After an I/O error, or when the file was
// replaced or shrank, it reopens the source and fails until the same image reads again. It
// answers within half a second even when reads hang.
func (s *Source) Check(ctx context.Context) error { return s.health.Check(ctx) }

// ReadErrors counts the reads that have failed since Open.
func (s *Source) ReadErrors() int64 { return s.health.ReadErrors() }

// Close releases the source. Files of a local source that are still open stay readable.
func (s *Source) Close() error {
	s.end()
	return s.tree.Close()
}
