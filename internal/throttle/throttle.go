// Package throttle limits the rate at which streams are read.
package throttle

import (
	"context"
	"io"

	"golang.org/x/time/rate"
)

// maxBurst bounds one read at a high rate.
const maxBurst = 1 << 20

// Limit is a rate that all its readers share. The zero value does not limit.
type Limit struct{ limiter *rate.Limiter }

// New returns a Limit. A bytesPerSecond of 0 means none.
func New(bytesPerSecond int64) Limit {
	if bytesPerSecond <= 0 {
		return Limit{}
	}
	// A burst lasts a tenth of a second at most.
	return Limit{rate.NewLimiter(rate.Limit(bytesPerSecond), int(min(max(bytesPerSecond/10, 1), maxBurst)))}
}

// Reader returns a reader of r that keeps to the limit. The context ends its waits.
func (l Limit) Reader(ctx context.Context, r io.Reader) io.Reader {
	if l.limiter == nil {
		return r
	}
	return &reader{ctx, r, l.limiter}
}

type reader struct {
	ctx     context.Context
	source  io.Reader
	limiter *rate.Limiter
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p[:min(len(p), r.limiter.Burst())])
	if waitErr := r.limiter.WaitN(r.ctx, n); waitErr != nil {
		return n, waitErr
	}
	return n, err
}
