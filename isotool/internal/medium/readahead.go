package medium

import (
	"context"
	"io"
	"sync"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
)

const (
	// A request reads ahead at least minWindow bytes, and windowGrowth times further than the
	// last while reads stay in order. What is read ahead waits in the socket, not in memory.
	minWindow    = 64 << 10
	windowGrowth = 8
	// maxSkip is the gap that is cheaper to read and drop than to start a new request for.
	maxSkip = 256 << 10
)

// readAhead is a cursor over a URL. It keeps one Range request open across reads that are in
// order, and asks for more each time that one is used up.
type readAhead struct {
	medium *remoteMedium

	mu   sync.Mutex
	body *httpio.Reader
	// The last request was for window bytes that stop at end. Its next byte is at.
	at, end, window int64
}

func (c *readAhead) ReadAt(ctx context.Context, p []byte, off, limit int64) error {
	return c.fill(ctx, p, off, max(int64(len(p)), minWindow), limit)
}

func (c *readAhead) CopyTo(ctx context.Context, w io.Writer, off, n, limit int64) (int64, error) {
	return rangefile.CopyBuffered(ctx, w, off, n, func(p []byte, at int64) error {
		return c.fill(ctx, p, at, off+n-at, limit)
	})
}

// fill reads p from off. A new request asks for at least want bytes, but none past limit.
func (c *readAhead) fill(ctx context.Context, p []byte, off, want, limit int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(p) > 0 {
		if err := c.seek(ctx, off, want, limit); err != nil {
			return c.fail(ctx, err)
		}
		n := min(int64(len(p)), c.end-off)
		if _, err := io.ReadFull(c.body, p[:n]); err != nil {
			return c.fail(ctx, err)
		}
		if c.at += n; c.at == c.end {
			c.closeBody()
		}
		p, off, want = p[n:], off+n, want-n
	}
	return nil
}

// seek makes off the next byte of body, by skipping forward or with a new request.
func (c *readAhead) seek(ctx context.Context, off, want, limit int64) error {
	inOrder := off >= c.at && off-c.at <= maxSkip
	if inOrder && c.body != nil && off < c.end {
		if off == c.at {
			return nil
		}
		skipped, err := io.CopyN(io.Discard, c.body, off-c.at)
		c.at += skipped
		return err
	}
	c.closeBody()
	if inOrder {
		want = max(want, c.window*windowGrowth)
	}
	end := min(off+want, limit)
	body, err := httpio.Open(ctx, c.medium.rangeRequest(off, end))
	if err != nil {
		return err
	}
	c.body, c.at, c.end, c.window = body, off, end, end-off
	return nil
}

// fail records a failed read against the source, unless the caller has cancelled it.
func (c *readAhead) fail(ctx context.Context, err error) error {
	c.closeBody()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err = readerr.Failed(c.medium.name, err)
	c.medium.health.Failed(err)
	return err
}

func (c *readAhead) closeBody() {
	if c.body != nil {
		_ = c.body.Close()
		c.body = nil
	}
}

func (c *readAhead) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeBody()
	return nil
}
