// Package input reads the bytes of an image archive, whether it is a file of a release, a file
// of its own or an OCI layout directory.
package input

import (
	"context"
	"io"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
)

// sampleSize is how much of each end of an archive goes into its cache key.
const sampleSize = 32 << 10

// Archive is where an archive's bytes come from.
type Archive interface {
	// Identify returns a sample for the cache key, which starts with the archive's first bytes,
	// and a stamp that changes whenever any of the archive's bytes may have changed.
	Identify(ctx context.Context) (sample []byte, stamp string, err error)
	Stream(ctx context.Context) (io.ReadCloser, error)
	Open(ctx context.Context) (isotool.File, error)
	// Replaced reports whether the file has been replaced since it had this stamp.
	Replaced(stamp string) bool
	// Check fails if the archive's own file is lost. It does not look at an ISO that holds the
	// archive, since one check of the source covers all of those.
	Check() error
}
