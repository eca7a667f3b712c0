package isotool

import (
	"context"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/diskspace"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/localfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

// RedactURL drops a URL's credentials, query and fragment, even if it is malformed.
//
// Deprecated: Use httpio.RedactURL.
func RedactURL(location string) string { return httpio.RedactURL(location) }

// Limits on an image, far above real use.
//
// Deprecated: Test for ErrUnsupported, with which Open refuses an image past them.
const (
	MaxDepth    = iso.MaxDepth
	MaxEntries  = iso.MaxEntries
	MaxMetadata = iso.MaxMetadata
)

// RequireSpace returns an ErrNoSpace if need bytes do not fit in dir. It returns nil for a file
// system that reports no size.
//
// Deprecated: Use FreeSpace. Fetch and Extract check the space themselves.
func RequireSpace(dir string, need int64) error { return diskspace.Require(dir, need) }

// SweepOptions configures Sweep.
//
// Deprecated: Use VisitOptions.
type SweepOptions VisitOptions

// Sweep hashes the image and visits the chosen files in one pass.
//
// Deprecated: Use HashAndVisit.
func (s *Source) Sweep(ctx context.Context, opts SweepOptions) (sum Sum, err error) {
	return s.HashAndVisit(ctx, VisitOptions(opts))
}

// Loose is a local file that is held open. It keeps serving the same bytes when its path is
// deleted or replaced. Once its size or modification time changes, reads fail with ErrChanged.
//
// Deprecated: Use os.File, or Open the file's directory and use Source.OpenFile.
type Loose struct{ file localfile.File }

// OpenLoose opens the regular file at path.
//
// Deprecated: Use os.Open, or Open the file's directory and use Source.OpenFile.
func OpenLoose(path string) (*Loose, error) {
	file, err := localfile.Open(path)
	if err != nil {
		return nil, err
	}
	return &Loose{*file}, nil
}

// Open returns a File for one request. It stays readable after the Loose is closed.
func (l *Loose) Open() (File, error) {
	file, err := l.file.Open()
	if err != nil {
		return nil, err
	}
	return file, nil
}

// Size is the file's length when it was opened.
func (l *Loose) Size() int64 { return l.file.Size() }

// Stamp differs whenever the file's bytes may have changed between two OpenLoose calls.
func (l *Loose) Stamp() string { return l.file.Stamp() }

// Check returns an ErrChanged once the open file has been written to.
func (l *Loose) Check() error { return l.file.Check() }

// Close releases the file once every File from Open is closed too.
func (l *Loose) Close() error { return l.file.Close() }
