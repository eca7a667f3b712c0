package localfile

import (
	"context"
	"io"
	"os"
	"sync"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
)

const (
	// sendChunk is how much one sendfile call moves between checks that the file is unchanged.
	// Calls of 64 MiB cost a fast client a sixth of its throughput.
	sendChunk = 1 << 30
	// A copy of more than guardedCopy bytes holds back its last byte for one more such check. A
	// file that was rewritten meanwhile then gives a cut transfer and not a complete, wrong one.
	guardedCopy = 1 << 20
)

// Cursor returns a cursor that copies with sendfile where it can. It takes over one reference.
func (h *Handle) Cursor() rangefile.Cursor { return &cursor{Handle: h} }

type cursor struct {
	*Handle
	// own is a second descriptor, since sendfile moves the position. It is opened at the first
	// copy, and stays nil if the path no longer leads to the same file.
	own     *os.File
	ownOnce sync.Once
}

func (c *cursor) ReadAt(_ context.Context, p []byte, off, _ int64) error { return c.ReadFull(p, off) }

func (c *cursor) CopyTo(ctx context.Context, w io.Writer, off, n, _ int64) (done int64, err error) {
	to, direct := w.(io.ReaderFrom)
	if direct {
		c.ownOnce.Do(c.openOwn)
	}
	if !direct || c.own == nil {
		return rangefile.CopyBuffered(ctx, w, off, n, c.ReadFull)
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

func (c *cursor) openOwn() {
	if !c.StillAtPath() {
		return
	}
	fd, err := os.Open(c.Path)
	if err != nil {
		return
	}
	if info, err := fd.Stat(); err != nil || !os.SameFile(info, c.Info) {
		_ = fd.Close()
		return
	}
	c.own = fd
}

func (c *cursor) send(to io.ReaderFrom, off, n int64) (int64, error) {
	err := c.CheckUnchanged()
	if err == nil {
		_, err = c.own.Seek(off, io.SeekStart)
	}
	if err != nil {
		return 0, c.ReportFault(off, err)
	}
	sent, err := to.ReadFrom(&io.LimitedReader{R: c.own, N: n})
	if sent == n {
		return sent, err
	}
	// sendfile does not say which side failed. Reading the next byte shows whether it was the file.
	if readErr := c.ReadFull(make([]byte, 1), off+sent); readErr != nil {
		return sent, readErr
	}
	if err == nil {
		err = c.ReportFault(off+sent, io.ErrUnexpectedEOF)
	}
	return sent, err
}

func (c *cursor) Close() error {
	if c.own != nil {
		_ = c.own.Close() // It was only read.
	}
	return c.Release()
}
