// Package checksum computes an ISO's SHA-512 in the background and compares it with the expected
// sum, so that the server can hold a release back until it has matched.
package checksum

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const retryPause = 5 * time.Second

var errStillHashing = errors.New("the ISO's checksum is still being checked")

// Options are what a Hasher needs from the server.
type Options struct {
	// Go runs a task in the background. The task's context ends when the ISO is no longer served.
	Go  func(task func(context.Context))
	Log *slog.Logger
}

// Hasher computes the SHA-512 of one ISO, at most once. It is safe for concurrent use.
type Hasher struct {
	source   *isotool.Source
	expected string
	options  Options

	started   atomic.Bool
	bytesDone atomic.Int64
	// sum and err may be read once done is closed.
	done chan struct{}
	sum  isotool.Sum
	err  error
}

// NewHasher returns a Hasher that has not started. expected is in hex, or empty if no sum is expected.
func NewHasher(source *isotool.Source, expected string, options Options) *Hasher {
	return &Hasher{source: source, expected: expected, options: options, done: make(chan struct{})}
}

// Required reports whether the ISO must match an expected sum before it is served.
func (h *Hasher) Required() bool { return h.expected != "" }

// Start begins hashing, unless that has already begun.
func (h *Hasher) Start() {
	if !h.started.Swap(true) {
		h.options.Go(h.run)
	}
}

func (h *Hasher) run(ctx context.Context) {
	defer close(h.done)
	for {
		h.bytesDone.Store(0)
		h.sum, h.err = h.source.SHA512(ctx, h.expected, func(n int64) { h.bytesDone.Add(n) })
		if !h.shouldRetry(h.err) {
			break
		}
		h.options.Log.Error("hashing failed and will start again", "error", h.err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryPause):
		}
	}
	if h.Required() && h.err == nil {
		h.options.Log.Info("the checksum matches", "source", h.source.Name())
	}
}

// shouldRetry is true of read errors. A replaced ISO is a final failure only if a sum is expected:
// otherwise the server keeps running, and the operator may put the original ISO back.
func (h *Hasher) shouldRetry(err error) bool {
	if h.Required() && errors.Is(err, isotool.ErrChanged) {
		return false
	}
	return errors.Is(err, isotool.ErrRead)
}

// Sum starts hashing if need be and waits for the result. Hashing retries read errors without
// end, so Sum returns an error as soon as it finds the source unreadable.
func (h *Hasher) Sum(ctx context.Context) (isotool.Sum, error) {
	for {
		if err := h.source.Check(ctx); err != nil {
			return isotool.Sum{}, err
		}
		h.Start()
		select {
		case <-ctx.Done():
			return isotool.Sum{}, ctx.Err()
		case <-h.done:
			return h.sum, h.err
		case <-time.After(retryPause):
		}
	}
}

// Done is closed when hashing has ended.
func (h *Hasher) Done() <-chan struct{} { return h.done }

func (h *Hasher) finished() bool {
	select {
	case <-h.done:
		return true
	default:
		return false
	}
}

// Err says why the ISO must not be served. It is nil if no sum is expected, or once the ISO has matched it.
func (h *Hasher) Err() error {
	switch {
	case !h.Required():
		return nil
	case !h.finished():
		return errStillHashing
	default:
		return h.err
	}
}

// MatchedLength returns how many bytes of the ISO have the expected sum; any others are padding.
// matched is false until there has been a match.
func (h *Hasher) MatchedLength() (length int64, matched bool) {
	if !h.Required() || h.Err() != nil {
		return 0, false
	}
	return h.sum.Length, true
}

// Status reports the progress or the result of hashing.
func (h *Hasher) Status() api.ChecksumStatus {
	status := api.ChecksumStatus{State: api.ChecksumUnchecked, Expected: h.expected, BytesDone: h.bytesDone.Load()}
	status.BytesTotal = max(h.source.VolumeSize(), status.BytesDone)
	if !h.finished() {
		if h.started.Load() {
			status.State = api.ChecksumHashing
		}
		return status
	}
	mismatch, mismatched := errors.AsType[*isotool.MismatchError](h.err)
	switch {
	case mismatched:
		status.State, status.Actual = api.ChecksumMismatch, mismatch.Actual
	case h.err != nil:
	case h.Required():
		status.State, status.Actual = api.ChecksumVerified, h.sum.Hex
	default:
		status.State, status.Actual = api.ChecksumComputed, h.sum.Hex
	}
	return status
}
