package isotool

import (
	"context"
	"errors"
	"io"
	"sync"
)

const (
	// A request reads ahead at least minWindow bytes, and windowGrowth times further than the
	// last while reads stay in order. What is read ahead waits in the socket, not in memory.
	minWindow    = 64 << 10
	windowGrowth = 8
	// maxSkip is the gap that is cheaper to read and drop than to start a new request for.
	maxSkip = 256 << 10
)

// stream is a cursor over a URL. It keeps one Range request open across reads that are in
// order, and resumes it where it broke.
type stream struct {
	medium *remoteMedium

	mu   sync.Mutex
	body io.ReadCloser
	// The last request covers window bytes and has delivered them up to at, out of end.
	at, end, window int64
}

func (s *stream) readAt(ctx context.Context, p []byte, off, limit int64) error {
	return s.fill(ctx, p, off, max(int64(len(p)), minWindow), limit)
}

func (s *stream) copyTo(ctx context.Context, w io.Writer, off, n, limit int64) (int64, error) {
	return copyThrough(ctx, w, off, n, func(p []byte, at int64) error {
		return s.fill(ctx, p, at, off+n-at, limit)
	})
}

// fill reads p from off. A new request asks for at least want bytes, but none past limit.
func (s *stream) fill(ctx context.Context, p []byte, off, want, limit int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(p) > 0 {
		n := s.readOpen(p, off)
		if n == 0 {
			err := s.medium.retry.run(ctx, func() (err error) {
				n, err = s.readNew(ctx, p, off, want, limit)
				return err
			})
			if err != nil {
				return s.failure(ctx, err)
			}
		}
		p, off, want = p[n:], off+int64(n), want-int64(n)
	}
	return nil
}

// readOpen reads from the open request, and returns 0 if that cannot serve off.
func (s *stream) readOpen(p []byte, off int64) int {
	if s.body == nil || !s.follows(off) || off >= s.end {
		return 0
	}
	if off > s.at {
		if _, err := io.CopyN(io.Discard, s.body, off-s.at); err != nil {
			return 0
		}
		s.at = off
	}
	n, _ := s.read(p) // a new request will meet a lasting fault again
	return n
}

func (s *stream) readNew(ctx context.Context, p []byte, off, want, limit int64) (int, error) {
	s.drop()
	if s.follows(off) {
		want = max(want, s.window*windowGrowth)
	}
	end := min(off+want, limit)
	body, err := s.medium.request(ctx, off, end)
	if err != nil {
		return 0, err
	}
	s.body, s.at, s.end, s.window = body, off, end, end-off
	return s.read(p)
}

func (s *stream) follows(off int64) bool { return off >= s.at && off-s.at <= maxSkip }

// read returns some bytes or an error, and drops a request that is used up or broken.
func (s *stream) read(p []byte) (int, error) {
	n, err := io.ReadFull(s.body, p[:min(int64(len(p)), s.end-s.at)])
	if s.at += int64(n); err != nil || s.at == s.end {
		s.drop()
	}
	if n > 0 {
		return n, nil
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the server closed the connection early")
	}
	return 0, err
}

func (s *stream) failure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err() // the caller left; the source is not at fault
	}
	err = readFailed(s.medium.name, err)
	s.medium.health.failed(err)
	return err
}

func (s *stream) drop() {
	if s.body != nil {
		_ = s.body.Close()
		s.body = nil
	}
}

func (s *stream) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop()
	return nil
}
