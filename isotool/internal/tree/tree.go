// Package tree looks up and opens the files of a source, which is an ISO image or a directory.
package tree

import (
	"context"
	"errors"
	"io/fs"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
)

// ErrIsDirectory marks an operation for files that was tried on a directory.
var ErrIsDirectory = errors.New("is a directory")

// Tree is what differs between an image and a directory. The caller resolves symbolic links: a
// name has no link before its last element, and a link there is not followed.
type Tree interface {
	Lstat(name string) (fs.FileInfo, error)
	ReadLink(name string) (string, error)
	ReadDir(name string) ([]fs.DirEntry, error)
	// Open opens a regular file. The context bounds its reads.
	Open(ctx context.Context, name string) (*rangefile.File, error)
	// Stamp returns a short text that differs whenever the file's bytes may have changed.
	Stamp(name string) (string, error)
	// Probe checks that the source can be read, and reopens it if need be. Calls never overlap.
	Probe(ctx context.Context) error
	Close() error
}
