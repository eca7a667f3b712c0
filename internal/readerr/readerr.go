// Package readerr builds the errors for bytes that a source should hold and cannot deliver.
// Package isotool publishes its sentinels.
package readerr

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
)

var (
	// ErrRead marks every error that Failed and Changed return.
	ErrRead = errors.New("read failed")
	// ErrChanged marks a source that is no longer the one that was opened.
	ErrChanged = errors.New("changed since it was opened")
	// ErrNotRegular marks a path that leads to something other than a regular file.
	ErrNotRegular = errors.New("is not a regular file")
)

// readError has no Unwrap method, so that a fault never matches fs.ErrNotExist or io.EOF and
// cannot be mistaken for a missing or shorter file.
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

// As lets a caller find a typed cause, such as an untrusted certificate.
func (e *readError) As(target any) bool { return errors.As(e.cause, target) }

// Failed returns an ErrRead for the named source, or cause itself if that is one already.
func Failed(source string, cause error) error {
	if errors.Is(cause, ErrRead) {
		return cause
	}
	return &readError{source, WithoutPath(cause)}
}

// Changed returns an error that matches both ErrRead and ErrChanged.
func Changed(source, format string, args ...any) error {
	return &readError{source, fmt.Errorf("%w: %s", ErrChanged, fmt.Sprintf(format, args...))}
}

// WithoutPath drops the "open NAME:" of an os error, for messages that name the file already.
func WithoutPath(err error) error {
	if pathErr, ok := err.(*fs.PathError); ok { //nolint:errorlint // a wrapped one has context to keep
		return pathErr.Err
	}
	return err
}
