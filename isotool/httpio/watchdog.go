package httpio

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// watchdog cancels a request whose peer goes quiet. It runs only while we wait for the peer,
// so a slow consumer of a response, or a slow producer of an upload, never trips it.
type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timeout time.Duration
	timer   *time.Timer

	mu          sync.Mutex
	hasResponse bool
}

func newWatchdog(ctx context.Context, timeout time.Duration, cancel context.CancelCauseFunc) *watchdog {
	timer := time.AfterFunc(timeout, func() { cancel(fmt.Errorf("%w for %s", ErrStalled, timeout)) })
	timer.Stop()
	return &watchdog{ctx: ctx, cancel: cancel, timeout: timeout, timer: timer}
}

// uploading starts or stops the timer for an upload. Once the response has begun, the timer is the response's.
func (w *watchdog) uploading(waiting bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.hasResponse:
	case waiting:
		w.timer.Reset(w.timeout)
	default:
		w.timer.Stop()
	}
}

func (w *watchdog) gotResponse() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hasResponse = true
	w.timer.Stop()
}

// explain returns the ErrStalled behind a "context canceled" error, or else err.
func (w *watchdog) explain(err error) error {
	if cause := context.Cause(w.ctx); err != nil && errors.Is(cause, ErrStalled) {
		return cause
	}
	return err
}

type watchedBody struct {
	io.ReadCloser
	watch *watchdog
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.watch.timer.Reset(b.watch.timeout)
	n, err := b.ReadCloser.Read(p)
	b.watch.timer.Stop()
	return n, b.watch.explain(err)
}

func (b *watchedBody) Close() error {
	defer b.watch.cancel(nil)
	return b.ReadCloser.Close()
}

type watchedUpload struct {
	io.ReadCloser
	watch *watchdog
}

func (u *watchedUpload) Read(p []byte) (int, error) {
	u.watch.uploading(false)
	defer u.watch.uploading(true)
	return u.ReadCloser.Read(p)
}
