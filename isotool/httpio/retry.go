package httpio

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// serverFailureTries is how often in a row a server may report a failure of its own. Object
// stores answer a stray 500 that the next request cures. A repo answers 500 for a damaged
// archive, which no wait cures.
const serverFailureTries = 3

// ErrNoProgress marks a transfer that was given up after Limits.Patience.
var ErrNoProgress = errors.New("no progress")

// faultKind is the retry rule's verdict on an error.
type faultKind int

const (
	// transient faults are retried up to the caller's Limits.
	transient faultKind = iota
	// serverFailure is tried at most serverFailureTries times in a row.
	serverFailure
	// permanent faults are never retried.
	permanent
)

// statusCoder is an error that stands for an HTTP status.
type statusCoder interface {
	error
	StatusCode() int
}

// classify is the retry rule.
func classify(err error) faultKind {
	_, marked := errors.AsType[permanentError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if marked || untrusted || errors.Is(err, http.ErrSchemeMismatch) || errors.Is(err, ErrChanged) {
		return permanent
	}
	if status, ok := errors.AsType[statusCoder](err); ok {
		return classifyStatus(status.StatusCode())
	}
	return transient
}

func classifyStatus(code int) faultKind {
	switch code {
	case http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return transient
	}
	if code >= http.StatusInternalServerError {
		return serverFailure
	}
	return permanent
}

// Permanent marks an error that another try cannot cure. It keeps the error's text and chain.
func Permanent(err error) error { return permanentError{err} }

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Limits says how long a caller keeps trying while nothing advances. The zero value tries once.
type Limits struct {
	// Tries is the most attempts in a row. If it is 0, Patience is the limit instead.
	Tries int
	// Patience is the longest time from the first failure to the last attempt.
	Patience time.Duration
	// The pause between attempts doubles from FirstPause up to MaxPause.
	FirstPause, MaxPause time.Duration
}

// ShortRetries gives up after about 8 s of pauses. It suits reads that someone is waiting for.
func ShortRetries() Limits {
	return Limits{Tries: 6, FirstPause: 250 * time.Millisecond, MaxPause: 4 * time.Second}
}

// Retrier applies the retry rule to the attempts of one operation. It is not safe for
// concurrent use.
type Retrier struct {
	Limits Limits
	// OnRetry, if not nil, is told each fault that is followed by another attempt.
	OnRetry func(error)

	failures, serverFailures int
	firstFailure             time.Time
	pauses                   *backoff.ExponentialBackOff
}

// Do calls try until it succeeds, fails for good or reaches the limits.
func (r *Retrier) Do(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		if err := r.pause(ctx, err); err != nil {
			return err
		}
	}
}

// Reset renews the limits. Call it when the operation has made progress.
func (r *Retrier) Reset() { r.failures, r.serverFailures = 0, 0 }

// pause waits after a failed attempt, or returns the error to give up with.
func (r *Retrier) pause(ctx context.Context, cause error) error {
	if r.failures++; r.failures == 1 {
		r.firstFailure = time.Now()
		r.pauses = backoff.NewExponentialBackOff()
		r.pauses.InitialInterval, r.pauses.MaxInterval = r.Limits.FirstPause, max(r.Limits.MaxPause, r.Limits.FirstPause)
		r.pauses.Multiplier = 2
	}
	kind := classify(cause)
	if kind == serverFailure {
		r.serverFailures++
	} else {
		r.serverFailures = 0
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case kind == permanent, r.serverFailures >= serverFailureTries, r.Limits.Tries > 0 && r.failures >= r.Limits.Tries:
		return cause
	case r.Limits.Tries == 0 && time.Since(r.firstFailure) >= r.Limits.Patience:
		return fmt.Errorf("%w for %s: %w; check the server and the network, then try again", ErrNoProgress, r.Limits.Patience, cause)
	}
	r.report(cause)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(r.pauses.NextBackOff()):
		return nil
	}
}

func (r *Retrier) report(cause error) {
	if r.OnRetry != nil {
		r.OnRetry(cause)
	}
}
