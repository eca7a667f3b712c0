package isotool

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
)

const (
	// sendChunk is how much one sendfile call moves between checks that the file is unchanged.
	// Calls of 64 MiB lost a sixth of a fast client's throughput.
	sendChunk = 1 << 30
	// Of a copy over guardedCopy bytes the last byte waits for such a check, so that a file
	// rewritten meanwhile gives a cut transfer and not a complete, wrong one.
	guardedCopy = 1 << 20
	copyBuffer  = 256 << 10
)

var copyBuffers = sync.Pool{New: func() any { return new([copyBuffer]byte) }}

// held is a local file or block device, kept open for as long as anything refers to it.
type held struct {
	path string
	fd   *os.File
	info fs.FileInfo
	size int64
	refs atomic.Int64
	// onFault, if set, hears of each failed read.
	onFault func(offset int64, err error)
}

// hold opens path, which must be a regular file or a device.
func hold(path string) (*held, error) {
	// Opening a named pipe would block.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && info.Mode()&fs.ModeDevice == 0 {
		return nil, &fs.PathError{Op: "open", Path: path, Err: errNotRegular}
	}
	fd, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return holdOpen(path, fd)
}

// holdOpen takes over fd, which is path opened.
func holdOpen(path string, fd *os.File) (*held, error) {
	h := &held{path: path, fd: fd}
	var err error
	if h.info, err = fd.Stat(); err == nil {
		if h.size = h.info.Size(); h.isDevice() {
			h.size, err = fd.Seek(0, io.SeekEnd)
		}
	}
	if err != nil {
		return nil, errors.Join(err, fd.Close())
	}
	h.refs.Store(1)
	return h, nil
}

func (h *held) isDevice() bool { return h.info.Mode()&fs.ModeDevice != 0 }

// retain adds a reference, unless the last one is gone.
func (h *held) retain() bool {
	for n := h.refs.Load(); n > 0; n = h.refs.Load() {
		if h.refs.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (h *held) release() error {
	if h.refs.Add(-1) == 0 {
		return h.fd.Close()
	}
	return nil
}

// unchanged fails if the open file has been written to. A device does not tell.
func (h *held) unchanged() error {
	now, err := h.fd.Stat()
	switch {
	case err != nil:
		return readFailed(h.path, err)
	case h.isDevice():
		return nil
	case now.Size() != h.size:
		return changed(h.path, "it had %d bytes and now has %d", h.size, now.Size())
	case !now.ModTime().Equal(h.info.ModTime()):
		return changed(h.path, "it was written to")
	}
	return nil
}

// stillAtPath reports whether the path leads to the open file.
func (h *held) stillAtPath() bool {
	now, err := os.Stat(h.path)
	return err == nil && os.SameFile(now, h.info)
}

// read fills p, and fails if the bytes may not be those the file was opened with.
func (h *held) read(p []byte, off int64) error {
	n, err := h.fd.ReadAt(p, off)
	if errors.Is(err, io.EOF) {
		err = changed(h.path, "it had %d bytes and now ends before %d", h.size, off+int64(len(p)))
	} else if err == nil {
		err = h.unchanged()
	}
	return h.fault(off+int64(n), err)
}

func (h *held) fault(offset int64, err error) error {
	if err == nil {
		return nil
	}
	err = readFailed(h.path, err)
	if h.onFault != nil {
		h.onFault(offset, err)
	}
	return err
}

// heldCursor reads a held file, of which it owns one reference.
type heldCursor struct {
	*held
	// own is a second descriptor, since sendfile moves the position. It is opened at the first
	// copy, and stays nil if the path no longer leads to the held file.
	own     *os.File
	ownOnce sync.Once
}

func (c *heldCursor) readAt(_ context.Context, p []byte, off, _ int64) error { return c.read(p, off) }

func (c *heldCursor) copyTo(ctx context.Context, w io.Writer, off, n, _ int64) (done int64, err error) {
	to, direct := w.(io.ReaderFrom)
	if direct {
		c.ownOnce.Do(c.openOwn)
	}
	if !direct || c.own == nil {
		return copyThrough(ctx, w, off, n, c.read)
	}
	for done < n && err == nil {
		step := min(n-done, sendChunk)
		if step == n-done && step > 1 && n > guardedCopy {
			step--
		}
		var sent int64
		if sent, err = c.send(to, off+done, step); err == nil && done+sent < n {
			err = ctx.Err()
		}
		done += sent
	}
	return done, err
}

func (c *heldCursor) openOwn() {
	if !c.stillAtPath() {
		return
	}
	fd, err := os.Open(c.path)
	if err != nil {
		return
	}
	if info, err := fd.Stat(); err != nil || !os.SameFile(info, c.info) {
		_ = fd.Close()
		return
	}
	c.own = fd
}

func (c *heldCursor) send(to io.ReaderFrom, off, n int64) (int64, error) {
	err := c.unchanged()
	if err == nil {
		_, err = c.own.Seek(off, io.SeekStart)
	}
	if err != nil {
		return 0, c.fault(off, err)
	}
	sent, err := to.ReadFrom(&io.LimitedReader{R: c.own, N: n})
	if sent == n {
		return sent, err
	}
	// sendfile does not say which side failed. A plain read of the next byte does.
	if readErr := c.read(make([]byte, 1), off+sent); readErr != nil {
		return sent, readErr
	}
	if err == nil {
		err = c.fault(off+sent, io.ErrUnexpectedEOF)
	}
	return sent, err
}

func (c *heldCursor) close() error {
	if c.own != nil {
		_ = c.own.Close() // only read from
	}
	return c.release()
}

// copyThrough moves n bytes from off to w by way of a buffer that read fills.
func copyThrough(ctx context.Context, w io.Writer, off, n int64, read func(p []byte, off int64) error) (done int64, err error) {
	buffer := copyBuffers.Get().(*[copyBuffer]byte)
	defer copyBuffers.Put(buffer)
	for done < n {
		if err := ctx.Err(); err != nil {
			return done, err
		}
		p := buffer[:min(n-done, copyBuffer)]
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

// readerAt adapts a function that fills p or fails.
type readerAt func(p []byte, off int64) error

func (r readerAt) ReadAt(p []byte, off int64) (int, error) {
	if err := r(p, off); err != nil {
		return 0, err
	}
	return len(p), nil
}
