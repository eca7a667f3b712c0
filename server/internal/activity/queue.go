package activity

import (
	"context"
	"slices"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// This file follows the transfers whose handler has returned. Megabytes of each may still be in
// the socket's send queue. The handler does not wait for them, because that would delay the next
// request on the connection.

const (
	// queuePoll is how often AwaitQueued looks.
	queuePoll = 20 * time.Millisecond
	// sweepFrom is the number of awaited connections from which they are also settled between samples.
	sweepFrom = 32
)

func (r *Record) enqueue(t *Transfer, now time.Time) {
	t.end, t.lastWrite = t.conn.written.Load(), now
	t.conn.queued = append(t.conn.queued, t)
	r.awaited[t.conn] = struct{}{}
}

func (r *Record) settleAll(now time.Time) {
	for c := range r.awaited {
		r.settle(c, now)
	}
	r.unsettled = len(r.awaited)
}

// settle finishes those of a connection's queued transfers whose outcome is known.
func (r *Record) settle(c *conn, now time.Time) {
	if len(c.queued) == 0 {
		return
	}
	got := c.receipt()
	c.queued = slices.DeleteFunc(c.queued, func(t *Transfer) bool {
		switch {
		case got.acknowledged >= t.end:
			// It may have ended up to a sample ago, which would make a short transfer look slow.
			r.finish(t, api.TransferDone, now.Add(-min(got.age, now.Sub(t.lastWrite))))
		case got.final:
			r.finish(t, api.TransferCut, now)
		default:
			return false
		}
		return true
	})
	if len(c.queued) == 0 {
		r.release(c)
	}
}

func (r *Record) release(c *conn) {
	delete(r.awaited, c)
	if c.closing {
		_ = c.TCPConn.Close() // Nobody is left to be told of an error.
	}
}

// keepsOpen reports whether the record takes over the closing of c.
func (r *Record) keepsOpen(c *conn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	// Clients that use a connection only once would otherwise hold a second's worth of files. Waiting
	// until the number has doubled keeps the cost for each connection constant.
	if len(r.awaited) >= max(sweepFrom, 2*r.unsettled) {
		r.settleAll(now)
	}
	r.settle(c, now)
	c.closing = len(c.queued) > 0 && !r.stopped
	return c.closing
}

func (r *Record) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	for c := range r.awaited {
		r.release(c)
	}
}

// AwaitQueued waits until each transfer that is queued now has ended or stalled, or until ctx ends.
// A server calls it before it exits, since a container's send queues go with the container.
func (r *Record) AwaitQueued(ctx context.Context) {
	for since := time.Now(); r.isSending(since) && ctx.Err() == nil; {
		time.Sleep(queuePoll)
	}
}

// isSending reports whether a transfer that was queued by the given time is still running.
func (r *Record) isSending(queuedBy time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settleAll(time.Now())
	for c := range r.awaited {
		if first := c.queued[0]; !first.lastWrite.After(queuedBy) && first.progress(r.stallAfter).State == api.TransferRunning {
			return true
		}
	}
	return false
}
