package transfer

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// ErrNoProgress is the cause with which Watch cancels its context.
var ErrNoProgress = errors.New("no progress")

// Meter counts a preload's bytes and its other activity. It is safe for concurrent use.
type Meter struct {
	fetched, total atomic.Int64
	// activity rises with every step of work, including those that fetch nothing.
	activity atomic.Int64
}

// Bytes returns the bytes fetched so far, and those to fetch in all.
func (m *Meter) Bytes() (done, total int64) {
	done = m.fetched.Load()
	return done, max(done, m.total.Load())
}

// SetRemaining records how many bytes are still to be fetched.
func (m *Meter) SetRemaining(size int64) { m.total.Store(m.fetched.Load() + size) }

// NoteActivity tells Watch that work is going on.
func (m *Meter) NoteActivity() { m.activity.Add(1) }

// Watch returns a context that is cancelled with ErrNoProgress after timeout without activity.
func (m *Meter) Watch(ctx context.Context, timeout time.Duration) (watched context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		const checks = 10
		ticker := time.NewTicker(max(timeout/checks, time.Millisecond))
		defer ticker.Stop()
		for seen, idleChecks := m.activity.Load(), 0; idleChecks < checks; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			idleChecks++
			if activity := m.activity.Load(); activity != seen {
				seen, idleChecks = activity, 0
			}
		}
		cancel(fmt.Errorf("%w for %s; check the repo, the network and containerd, then run it again to carry on", ErrNoProgress, timeout))
	}()
	return ctx, func() { cancel(nil) }
}
