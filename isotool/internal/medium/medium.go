// Package medium reads the bytes of an ISO image from a local file, its parts, a block device or a
// URL. It notices when the image there changes, and recovers when the same image is back.
package medium

import (
	"context"
	"sync/atomic"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/checksum"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

// Medium is the storage that holds an image.
type Medium interface {
	// NewCursor gives one open file access to the image's bytes.
	NewCursor(ctx context.Context) (rangefile.Cursor, error)
	// Version differs whenever the image's bytes may have changed.
	Version() string
	// Probe checks that the same image can still be read, and reopens it if need be.
	Probe(ctx context.Context) error
	Close() error
}

// Image is an ISO whose directories have been read.
type Image struct {
	Medium
	Volume *iso.Volume
	// Size is the length of the file or device, padding included.
	Size int64
	// Files lists the local files that hold the image, in order.
	Files []string
	// Validator is a URL's ETag or Last-Modified date, or empty.
	Validator string
	// Sum is set once the image has been hashed. A file that is rewritten must then match it.
	Sum atomic.Pointer[checksum.Sum]
}
