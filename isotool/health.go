package isotool

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// checkWait keeps Check well inside a kubelet probe's one second.
	checkWait = 400 * time.Millisecond
	// hungAfter is how long a probe may take on a busy disk or a distant server before a
	// source with no other sign of trouble counts as hung.
	hungAfter = 5 * time.Second
)

// health runs a source's probe, one at a time and off the caller's goroutine, since a read
// of a dead NFS mount cannot be interrupted.
type health struct {
	readErrors atomic.Int64

	name     string
	lifetime context.Context
	probe    func(context.Context) error

	mu      sync.Mutex
	verdict error
	running chan struct{} // closed when the probe under way ends; nil if there is none
	started time.Time
}

func (h *health) watch(lifetime context.Context, name string, probe func(context.Context) error) {
	h.lifetime, h.name, h.probe = lifetime, name, probe
}

// failed records a read error, which stands until a later probe passes.
func (h *health) failed(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.readErrors.Add(1)
	h.verdict = err
}

func (h *health) check(ctx context.Context) error {
	select {
	case <-h.start():
	case <-time.After(checkWait):
	case <-ctx.Done():
		return ctx.Err()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if waited := time.Since(h.started); h.verdict == nil && h.running != nil && waited > hungAfter {
		return readFailed(h.name, fmt.Errorf("no answer for %s; check its storage or server", waited.Round(time.Second)))
	}
	return h.verdict
}

func (h *health) start() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.running == nil {
		h.running, h.started = make(chan struct{}), time.Now()
		go h.run(h.readErrors.Load())
	}
	return h.running
}

func (h *health) run(errorsBefore int64) {
	err := h.probe(h.lifetime)
	h.mu.Lock()
	defer h.mu.Unlock()
	// A pass says nothing about a read that failed meanwhile.
	if err != nil || h.readErrors.Load() == errorsBefore {
		h.verdict = err
	}
	close(h.running)
	h.running = nil
}
