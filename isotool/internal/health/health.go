// Package health keeps track of whether a source can be read.
package health

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
)

const (
	// checkWait keeps Check well inside a kubelet probe's one second.
	checkWait = 400 * time.Millisecond
	// hungAfter is how long a probe may take on a busy disk or a distant server before a
	// source with no other sign of trouble counts as hung.
	hungAfter = 5 * time.Second
)

// Monitor runs a source's probe. Probes never overlap, and they run in a goroutine of their own
// because a read of a dead NFS mount cannot be interrupted.
type Monitor struct {
	readErrors atomic.Int64

	name     string
	lifetime context.Context
	probe    func(context.Context) error

	mu      sync.Mutex
	verdict error
	running chan struct{} // closed when the probe under way ends; nil if there is none
	started time.Time
}

// Watch sets the probe for the named source. Call it before Check.
func (h *Monitor) Watch(lifetime context.Context, name string, probe func(context.Context) error) {
	h.lifetime, h.name, h.probe = lifetime, name, probe
}

// Failed records a read error. Check returns it until a later probe passes.
func (h *Monitor) Failed(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.readErrors.Add(1)
	h.verdict = err
}

// ReadErrors counts the calls of Failed.
func (h *Monitor) ReadErrors() int64 { return h.readErrors.Load() }

// Check starts a probe and returns its result, or the previous result if the probe is slow.
func (h *Monitor) Check(ctx context.Context) error {
	select {
	case <-h.start():
	case <-time.After(checkWait):
	case <-ctx.Done():
		return ctx.Err()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if waited := time.Since(h.started); h.verdict == nil && h.running != nil && waited > hungAfter {
		return readerr.Failed(h.name, fmt.Errorf("no answer for %s; check its storage or server", waited.Round(time.Second)))
	}
	return h.verdict
}

func (h *Monitor) start() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.running == nil {
		h.running, h.started = make(chan struct{}), time.Now()
		go h.run(h.readErrors.Load())
	}
	return h.running
}

func (h *Monitor) run(errorsBefore int64) {
	err := h.probe(h.lifetime)
	h.mu.Lock()
	defer h.mu.Unlock()
	// A probe that passed does not clear an error from a read that failed while it ran.
	if err != nil || h.readErrors.Load() == errorsBefore {
		h.verdict = err
	}
	close(h.running)
	h.running = nil
}
