package isotool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
)

// File is an open regular file that serves one request. ReadAt is safe for concurrent use.
// Bytes that the file should hold and does not yield are an ErrRead, never an early io.EOF.
type File interface {
	fs.File
	io.ReaderAt
	io.Seeker
	// CopyRange writes exactly n bytes from offset off to w, or fails. It leaves the position
	// of Read alone. From a local source to a network connection it uses sendfile.
	CopyRange(w io.Writer, off, n int64) (int64, error)
}

// cursor is one File's access to the bytes beneath it. Its methods move all that is asked
// for, or fail. Nothing at or past limit will be wanted, which bounds read-ahead.
type cursor interface {
	readAt(ctx context.Context, p []byte, off, limit int64) error
	copyTo(ctx context.Context, w io.Writer, off, n, limit int64) (int64, error)
	close() error
}

// file maps a file's offsets onto its extents.
type file struct {
	ctx      context.Context
	info     fs.FileInfo
	extents  []Extent
	cursor   cursor
	position int64
	closed   atomic.Bool
}

func (f *file) Stat() (fs.FileInfo, error) { return f.info, nil }

func (f *file) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.position)
	f.position += int64(n)
	if n > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

func (f *file) ReadAt(p []byte, off int64) (int, error) {
	if off < 0 {
		return 0, &fs.PathError{Op: "read", Path: f.info.Name(), Err: fs.ErrInvalid}
	}
	rest := p
	n, err := f.eachRun(off, min(int64(len(p)), f.info.Size()-off), func(at, n, limit int64) (int64, error) {
		if err := f.cursor.readAt(f.ctx, rest[:n], at, limit); err != nil {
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

func (f *file) CopyRange(w io.Writer, off, n int64) (int64, error) {
	if off < 0 || n < 0 || n > f.info.Size()-off {
		return 0, readFailed(f.info.Name(), fmt.Errorf("%d bytes at offset %d were asked for, but it has %d", n, off, f.info.Size()))
	}
	return f.eachRun(off, n, func(at, n, limit int64) (int64, error) {
		return f.cursor.copyTo(f.ctx, w, at, n, limit)
	})
}

// WriteTo gives io.Copy the fast path of CopyRange.
func (f *file) WriteTo(w io.Writer) (int64, error) {
	off := min(f.position, f.info.Size())
	n, err := f.CopyRange(w, off, f.info.Size()-off)
	f.position += n
	return n, err
}

// eachRun calls move for each contiguous part of the n bytes at off, and sums its results.
func (f *file) eachRun(off, n int64, move func(at, n, limit int64) (int64, error)) (done int64, err error) {
	if f.closed.Load() {
		return 0, fs.ErrClosed
	}
	if err := f.ctx.Err(); err != nil {
		return 0, err
	}
	for _, extent := range f.extents {
		if done >= n {
			break
		}
		if off >= extent.Length {
			off -= extent.Length
			continue
		}
		moved, err := move(extent.Offset+off, min(n-done, extent.Length-off), extent.Offset+extent.Length)
		if done += moved; err != nil {
			return done, err
		}
		off = 0
	}
	return done, nil
}

func (f *file) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += f.position
	case io.SeekEnd:
		offset += f.info.Size()
	default:
		offset = -1
	}
	if offset < 0 {
		return 0, &fs.PathError{Op: "seek", Path: f.info.Name(), Err: fs.ErrInvalid}
	}
	f.position = offset
	return offset, nil
}

func (f *file) Close() error {
	if f.closed.Swap(true) {
		return fs.ErrClosed
	}
	return f.cursor.close()
}
