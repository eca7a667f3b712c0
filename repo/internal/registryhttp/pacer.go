package registryhttp

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	// The gap between requests doubles from firstGap up to maxGap with each 429, and every other
	// answer takes one part in recovery off it.
	firstGap = 20 * time.Millisecond
	maxGap   = 10 * time.Second
	recovery = 16
)

// pacer spaces requests out so as to stay near a rate limit that it is not told.
type pacer struct {
	// turn is held by the request that is next.
	turn chan struct{}

	mu           sync.Mutex
	gap          time.Duration
	next, slowed time.Time
}

func newPacer() *pacer { return &pacer{turn: make(chan struct{}, 1)} }

// wait returns, with the time, when a request may be sent.
func (p *pacer) wait(ctx context.Context) (time.Time, error) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return time.Time{}, ctx.Err()
	}
	for {
		p.mu.Lock()
		now := time.Now()
		left := p.next.Sub(now)
		if left <= 0 {
			p.next = now.Add(p.gap)
		}
		p.mu.Unlock()
		if left <= 0 {
			return now, nil
		}
		select {
		case <-time.After(left):
		case <-ctx.Done():
			return time.Time{}, ctx.Err()
		}
	}
}

func (p *pacer) speedUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gap -= p.gap / recovery
}

func (p *pacer) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gap, p.next = 0, time.Time{}
}

// slowDown holds all requests for the pause. Those that were refused together widen the gap once.
func (p *pacer) slowDown(sent time.Time, pause time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if !sent.Before(p.slowed) {
		p.gap, p.slowed = min(max(2*p.gap, firstGap), maxGap), now
	}
	if until := now.Add(max(pause, p.gap)); until.After(p.next) {
		p.next = until
	}
}

// retryAfter returns the pause that an answer asks for, or 0. A date is compared with the server's
// own, since clocks in an air gap drift.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0)
}
