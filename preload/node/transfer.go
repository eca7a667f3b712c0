//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// ErrNoProgress reports a preload during which nothing moved for Options.StallTimeout.
var ErrNoProgress = errors.New("no progress")

// Progress counts a preload's bytes. It may be read while the preload runs.
type Progress struct {
	fetched, total atomic.Int64
	// beats rises with every sign of life, also those that fetch nothing.
	beats atomic.Int64
}

// Bytes returns the bytes fetched so far, and those to fetch in all.
func (p *Progress) Bytes() (done, total int64) {
	done = p.fetched.Load()
	return done, max(done, p.total.Load())
}

// watch returns a context that ends with ErrNoProgress once nothing has moved for patience.
func (p *Progress) watch(ctx context.Context, patience time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		const looks = 10
		ticker := time.NewTicker(max(patience/looks, time.Millisecond))
		defer ticker.Stop()
		for seen, idle := p.beats.Load(), 0; idle < looks; idle++ {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			if beats := p.beats.Load(); beats != seen {
				seen, idle = beats, -1
			}
		}
		cancel(fmt.Errorf("%w for %s; check the repo, the network and containerd, then run it again to carry on", ErrNoProgress, patience))
	}()
	return ctx, func() { cancel(nil) }
}

// newLimiter returns nil for no limit. Its bursts last a tenth of a second at most.
func newLimiter(bytesPerSecond int64) *rate.Limiter {
	if bytesPerSecond <= 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(bytesPerSecond), int(min(max(bytesPerSecond/10, 1), chunkSize)))
}

// download counts and paces a stream from the repo.
type download struct {
	io.ReadCloser
	ctx      context.Context
	limiter  *rate.Limiter
	progress *Progress
}

func (d *download) Read(p []byte) (int, error) {
	if d.limiter != nil {
		p = p[:min(len(p), d.limiter.Burst())]
	}
	n, err := d.ReadCloser.Read(p)
	if n == 0 {
		return 0, err
	}
	d.progress.fetched.Add(int64(n))
	d.progress.beats.Add(1)
	if d.limiter != nil {
		if err := d.limiter.WaitN(d.ctx, n); err != nil {
			return n, err
		}
	}
	return n, err
}

// localRead keeps the watchdog quiet while a staged archive is read, and stops with ctx.
type localRead struct {
	io.Reader
	ctx      context.Context
	progress *Progress
}

func (r localRead) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	r.progress.beats.Add(1)
	return r.Reader.Read(p)
}
