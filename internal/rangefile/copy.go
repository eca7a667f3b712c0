package rangefile

import (
	"context"
	"io"
	"sync"
)

// BufferSize is how much CopyBuffered reads at a time.
const BufferSize = 256 << 10

var copyBuffers = sync.Pool{New: func() any { return new([BufferSize]byte) }}

// CopyBuffered copies n bytes from off to w through a buffer that read fills.
func CopyBuffered(ctx context.Context, w io.Writer, off, n int64, read func(p []byte, off int64) error) (done int64, err error) {
	buffer := copyBuffers.Get().(*[BufferSize]byte)
	defer copyBuffers.Put(buffer)
	for done < n {
		if err := ctx.Err(); err != nil {
			return done, err
		}
		p := buffer[:min(n-done, BufferSize)]
		if err := read(p, off+done); err != nil {
			return done, err
		}
		written, err := w.Write(p)
		if done += int64(written); err != nil {
			return done, err
		}
	}
	return done, nil
}

// ReaderAt makes an io.ReaderAt of a function that fills p or fails.
type ReaderAt func(p []byte, off int64) error

// ReadAt implements io.ReaderAt.
func (r ReaderAt) ReadAt(p []byte, off int64) (int, error) {
	if err := r(p, off); err != nil {
		return 0, err
	}
	return len(p), nil
}
