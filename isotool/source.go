// Package isotool reads an ISO 9660 image in a file, on a block device or behind a URL as an
// fs.FS, with no mount and no privileges. A directory serves as a source too. The package
// also hashes, extracts and downloads images.
package isotool

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

// Limits on an image, far above real use. Open refuses one past them with ErrUnsupported.
const (
	MaxDepth    = iso.MaxDepth
	MaxEntries  = iso.MaxEntries
	MaxMetadata = iso.MaxMetadata
)

// Extent is a run of a file's bytes within the image.
type Extent = iso.Extent

// Options holds the settings for URL sources. The zero value works.
type Options struct {
	// HTTPClient defaults to that of NewHTTPClient with no options.
	HTTPClient *http.Client
	// IfMatch is an ETag or Last-Modified date that the URL must still have.
	IfMatch string

	retry retryPolicy
}

// Source is an opened ISO or directory. It is safe for concurrent use.
type Source struct {
	name   string
	tree   tree
	image  *image // nil for a directory
	health *health
	// lifetime bounds the reads that come through fs.FS, which has no context.
	lifetime context.Context
	end      context.CancelFunc
}

// tree is what differs between an image and a directory. Names have no link before their
// last element, and that one is not followed.
type tree interface {
	lstat(name string) (fs.FileInfo, error)
	readLink(name string) (string, error)
	readDir(name string) ([]fs.DirEntry, error)
	open(ctx context.Context, name string) (*file, error)
	stamp(name string) (string, error)
	// probe finds out whether the source reads, reopening it if need be. Calls never overlap.
	probe(ctx context.Context) error
	close() error
}

// Open opens an ISO file, a block device, a directory or an http(s) URL. It reads the image's
// directories and nothing else. The context bounds only the opening.
func Open(ctx context.Context, location string, opts Options) (*Source, error) {
	s := &Source{name: location, health: &health{}}
	var err error
	if IsURL(location) {
		s.name = RedactURL(location)
		s.image, err = openRemoteImage(ctx, location, opts, s.health)
	} else if info, statErr := os.Stat(location); statErr == nil && info.IsDir() {
		s.tree, err = openDirectory(location, s.health)
	} else {
		s.image, err = openLocalImage(location, s.health)
	}
	switch {
	case errors.Is(err, ErrRead):
		return nil, err
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: %w; give an ISO file, a block device, a directory or an http(s) URL", s.name, withoutPath(err))
	case err != nil:
		return nil, fmt.Errorf("%s: %w", s.name, withoutPath(err))
	}
	if s.image != nil {
		s.tree = s.image
	}
	s.lifetime, s.end = context.WithCancel(context.WithoutCancel(ctx))
	s.health.watch(s.lifetime, s.name, s.tree.probe)
	return s, nil
}

// Name is the source's location for messages: a URL has lost its credentials and query.
func (s *Source) Name() string { return s.name }

// Validator is the ETag or Last-Modified date that reads of a URL are held to. It is empty
// for other sources, and for a server that sends neither.
func (s *Source) Validator() string {
	if s.image == nil {
		return ""
	}
	return s.image.validator
}

// IsDir reports whether the source is a directory, which has no image to hash or serve whole.
func (s *Source) IsDir() bool { return s.image == nil }

// VolumeSize is the length that the image declares, or 0 for a directory. The file or device
// may be longer.
func (s *Source) VolumeSize() int64 {
	if s.image == nil {
		return 0
	}
	return s.image.volume.Size
}

// Stamp returns a short text that differs whenever the file's bytes may have changed, and
// stays the same across restarts and moves. It reads none of them.
func (s *Source) Stamp(name string) (string, error) {
	return atPath(s, "stamp", name, true, s.tree.stamp)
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
	if s.image == nil {
		return nil, fmt.Errorf("%s: %w", s.name, ErrNoImage)
	}
	return s.image.openWhole(ctx, s.name)
}

// Extents says where a file's bytes lie in the image. An empty file has none.
func (s *Source) Extents(name string) ([]Extent, error) {
	if s.image == nil {
		return nil, fmt.Errorf("%s: %w", s.name, ErrNoImage)
	}
	return atPath(s, "extents", name, true, s.image.extents)
}

// Check returns nil while the source is healthy. After an I/O error, or when the file was
// replaced or shrank, it reopens the source and fails until the same image reads again. It
// answers within half a second even when reads hang.
func (s *Source) Check(ctx context.Context) error { return s.health.check(ctx) }

// ReadErrors counts the reads that have failed since Open.
func (s *Source) ReadErrors() int64 { return s.health.readErrors.Load() }

// Close releases the source. Files of a local source that are still open stay readable.
func (s *Source) Close() error {
	s.end()
	return s.tree.close()
}

// stampOf condenses the facts that identify some content.
func stampOf(format string, facts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, format, facts...))
	return hex.EncodeToString(sum[:16])
}
