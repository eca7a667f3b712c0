package isotool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

// The reasons for which Open refuses an image.
var (
	ErrNotISO    = iso.ErrNotISO
	ErrTruncated = iso.ErrTruncated
	ErrDamaged   = iso.ErrDamaged
	// ErrUnsupported marks an image without usable names, or one past a limit.
	ErrUnsupported = iso.ErrUnsupported
)

var (
	// ErrRead marks every failure to get bytes that a source should hold. Such an error never
	// matches fs.ErrNotExist or io.EOF, so a fault cannot pass for a missing or shorter file.
	ErrRead = readerr.ErrRead
	// ErrChanged marks a source that is no longer the one that was opened. An error that
	// matches it also matches ErrRead.
	ErrChanged = readerr.ErrChanged
	// ErrNoImage is returned for operations that need an image, when the source is a directory.
	ErrNoImage = errors.New("is a directory, not an ISO image")

	errIsDirectory = errors.New("is a directory")
	errNotRegular  = errors.New("is not a regular file")
)

// readError is an ErrRead. It has no Unwrap, which would let any cause show through.
type readError struct {
	source string
	cause  error
}

func (e *readError) Error() string { return fmt.Sprintf("%s: %v: %v", e.source, ErrRead, e.cause) }

func (e *readError) Is(target error) bool {
	switch target {
	case ErrRead:
		return true
	case fs.ErrNotExist, io.EOF, io.ErrUnexpectedEOF:
		return false
	}
	return errors.Is(e.cause, target)
}

func readFailed(source string, cause error) error {
	if errors.Is(cause, ErrRead) {
		return cause
	}
	return &readError{source, withoutPath(cause)}
}

func changed(source, format string, args ...any) error {
	return &readError{source, fmt.Errorf("%w: %s", ErrChanged, fmt.Sprintf(format, args...))}
}

// withoutPath drops the "open NAME:" of an os error, for messages that name the file already.
func withoutPath(err error) error {
	if pathErr, ok := err.(*fs.PathError); ok { //nolint:errorlint // a wrapped one has context to keep
		return pathErr.Err
	}
	return err
}
