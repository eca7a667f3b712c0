package isotool

import (
	"io"
	"io/fs"
)

// File is an open regular file that serves one request. ReadAt is safe for concurrent use.
// If bytes of the file cannot be read, the error is an ErrRead and never an early io.EOF.
type File interface {
	fs.File
	io.ReaderAt
	io.Seeker
	// CopyRange writes exactly n bytes from offset off to w, or fails. It leaves the position
	// of Read alone. From a local source to a network connection it uses sendfile.
	CopyRange(w io.Writer, off, n int64) (int64, error)
}
