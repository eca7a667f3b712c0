package isotool

import (
	"errors"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/medium"
)

// The reasons for which Open refuses an image.
var (
	ErrNotISO    = iso.ErrNotISO
	ErrTruncated = iso.ErrTruncated
	ErrDamaged   = iso.ErrDamaged
	// ErrMissingPart marks a split ISO with a missing or short part. It matches ErrTruncated too.
	ErrMissingPart = iso.ErrMissingPart
	// ErrUnsupported marks an image without usable names, or one past a limit.
	ErrUnsupported = iso.ErrUnsupported
)

var (
	// ErrRead marks every failure to get bytes that a source should hold. Such an error never
	// matches fs.ErrNotExist or io.EOF, so a fault cannot be mistaken for a missing or shorter file.
	ErrRead = readerr.ErrRead
	// ErrChanged marks a source that is no longer the one that was opened. An error that
	// matches it also matches ErrRead.
	ErrChanged = readerr.ErrChanged
	// ErrNoImage is returned for operations that need an image, when the source is a directory.
	ErrNoImage = errors.New("is a directory, not an ISO image")
	// ErrNoRanges marks a URL that cannot be read in parts. Fetch can still download it.
	ErrNoRanges = medium.ErrNoRanges
)
