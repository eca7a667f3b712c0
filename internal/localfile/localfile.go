// Package localfile reads local files and block devices that others may replace or rewrite
// meanwhile. A read delivers the bytes that the file had when it was opened, or fails.
package localfile

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
)

// File is a local file that stays open for many requests. It keeps serving the same bytes when
// its path is deleted or replaced. Once its size or modification time changes, reads fail with
// readerr.ErrChanged. It is safe for concurrent use.
type File struct {
	handle *Handle
	close  func() error
}

// Open opens the regular file at path.
func Open(path string) (*File, error) {
	h, err := OpenHandle(path)
	if err != nil {
		return nil, err
	}
	return &File{handle: h, close: sync.OnceValue(h.Release)}, nil
}

// Open returns a reader for one request. It stays readable after the File is closed.
func (f *File) Open() (*rangefile.File, error) {
	if !f.handle.Retain() {
		return nil, readerr.Failed(f.handle.Path, fs.ErrClosed)
	}
	return f.handle.WholeFile(context.Background()), nil
}

// Size is the file's length when it was opened.
func (f *File) Size() int64 { return f.handle.Size }

// Stamp is StampOf for the file as it was opened.
func (f *File) Stamp() string { return StampOf(f.handle.Info) }

// SameAs reports whether both were opened from one file, whatever has been written to it since.
func (f *File) SameAs(other *File) bool { return os.SameFile(f.handle.Info, other.handle.Info) }

// Check returns a readerr.ErrChanged once the open file has been written to.
func (f *File) Check() error { return f.handle.CheckUnchanged() }

// Close releases the file once every reader from Open is closed too.
func (f *File) Close() error { return f.close() }

// StampOf returns a short text that differs whenever the file's bytes may have changed.
func StampOf(info fs.FileInfo) string {
	return rangefile.Stamp(fmt.Sprintf("%q %d %d", info.Name(), info.Size(), info.ModTime().UnixNano()))
}
