// Package rangefile presents runs of bytes in a local file or behind a URL as one open file. It
// implements isotool.File.
package rangefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
)

// Cursor is one File's access to the storage beneath it. Its methods move all the bytes that are
// asked for, or fail. The File wants nothing at or past limit, which bounds any read-ahead.
type Cursor interface {
	ReadAt(ctx context.Context, p []byte, off, limit int64) error
	CopyTo(ctx context.Context, w io.Writer, off, n, limit int64) (int64, error)
	Close() error
}

// Run is a contiguous part of a file, located in the storage.
type Run struct{ Offset, Length int64 }

// File maps a file's offsets onto its runs.
type File struct {
	// Info is what Stat returns. Its size is the sum of the runs' lengths.
	Info fs.FileInfo

	ctx      context.Context
	runs     []Run
	cursor   Cursor
	position int64
	closed   atomic.Bool
}

// New returns a File that consists of runs, and that closes cursor. The context bounds its reads.
func New(ctx context.Context, info fs.FileInfo, cursor Cursor, runs ...Run) *File {
	return &File{Info: info, ctx: ctx, runs: runs, cursor: cursor}
}

// Stat implements fs.File.
func (f *File) Stat() (fs.FileInfo, error) { return f.Info, nil }

// Read implements io.Reader.
func (f *File) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.position)
	f.position += int64(n)
	if n > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, off int64) (int, error) {
	if off < 0 {
		return 0, &fs.PathError{Op: "read", Path: f.Info.Name(), Err: fs.ErrInvalid}
	}
	rest := p
	n, err := f.eachRun(off, min(int64(len(p)), f.Info.Size()-off), func(at, n, limit int64) (int64, error) {
		if err := f.cursor.ReadAt(f.ctx, rest[:n], at, limit); err != nil {
			return 0, err
		}
		rest = rest[n:]
		return n, nil
	})
	if err == nil && len(rest) > 0 {
		err = io.EOF
	}
	return int(n), err
}

// CopyRange writes exactly n bytes from offset off to w, or fails.
func (f *File) CopyRange(w io.Writer, off, n int64) (int64, error) {
	if off < 0 || n < 0 || n > f.Info.Size()-off {
		return 0, readerr.Failed(f.Info.Name(), fmt.Errorf("range %d-%d is outside the file (%d bytes)", off, off+n-1, f.Info.Size()))
	}
	return f.eachRun(off, n, func(at, n, limit int64) (int64, error) {
		return f.cursor.CopyTo(f.ctx, w, at, n, limit)
	})
}

// WriteTo gives io.Copy the fast path of CopyRange.
func (f *File) WriteTo(w io.Writer) (int64, error) {
	off := min(f.position, f.Info.Size())
	n, err := f.CopyRange(w, off, f.Info.Size()-off)
	f.position += n
	return n, err
}

// eachRun calls move for each contiguous part of the n bytes at off, and sums its results.
func (f *File) eachRun(off, n int64, move func(at, n, limit int64) (int64, error)) (done int64, err error) {
	if f.closed.Load() {
		return 0, fs.ErrClosed
	}
	if err := f.ctx.Err(); err != nil {
		return 0, err
	}
	for _, run := range f.runs {
		if done >= n {
			break
		}
		if off >= run.Length {
			off -= run.Length
			continue
		}
		moved, err := move(run.Offset+off, min(n-done, run.Length-off), run.Offset+run.Length)
		if done += moved; err != nil {
			return done, err
		}
		off = 0
	}
	return done, nil
}

// Seek implements io.Seeker.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += f.position
	case io.SeekEnd:
		offset += f.Info.Size()
	default:
		offset = -1
	}
	if offset < 0 {
		return 0, &fs.PathError{Op: "seek", Path: f.Info.Name(), Err: fs.ErrInvalid}
	}
	f.position = offset
	return offset, nil
}

// Close implements io.Closer.
func (f *File) Close() error {
	if f.closed.Swap(true) {
		return fs.ErrClosed
	}
	return f.cursor.Close()
}
