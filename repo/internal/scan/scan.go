package scan

import (
	"archive/tar"
	"context"
	"errors"
	"io"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"
)

// queueLength is the number of pieces between two stages: enough that the decoder keeps
// going while the visitor encodes a layer's start.
const queueLength = 32

// Members calls visit for each member of the archive, which is a tar as it is, or in gzip
// or zstd. Decoding, hashing and visiting each run on a core of their own.
//
// The archive's checksum comes last, so nothing is trustworthy until Members returns nil.
func Members(ctx context.Context, archive io.Reader, visit func(*Member) error) error {
	stages, ctx := errgroup.WithContext(ctx)
	pieces, events := newQueue[Piece](ctx), newQueue[event](ctx)
	stages.Go(func() error { return pieces.finish(decode(archive, pieces.push)) })
	stages.Go(func() error {
		walker := tarWalker{pull: pieces.pull, emit: events.push}
		return events.finish(walker.walk())
	})
	stages.Go(func() error {
		for {
			start, err := events.pull()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			member := &Member{Header: start.header, pull: events.pull}
			if err := visit(member); err != nil {
				return err
			}
			if _, err := member.Digest(); err != nil {
				return err
			}
		}
	})
	return stages.Wait()
}

// Member is one file of an archive. It is valid only during its visit.
type Member struct {
	Header *tar.Header

	pull   func() (event, error)
	ahead  []Piece
	digest digest.Digest
}

// Peek returns the piece that lies n pieces ahead, or io.EOF past the member's end.
func (m *Member) Peek(n int) (Piece, error) {
	for n >= len(m.ahead) {
		if m.digest != "" {
			return Piece{}, io.EOF
		}
		next, err := m.pull()
		if err != nil {
			return Piece{}, cutShort(err)
		}
		if m.digest = next.digest; m.digest == "" {
			m.ahead = append(m.ahead, next.piece)
		}
	}
	return m.ahead[n], nil
}

// Advance releases the piece that Peek(0) returned.
func (m *Member) Advance() {
	m.ahead[0].Release()
	m.ahead = m.ahead[:copy(m.ahead, m.ahead[1:])]
}

// Each passes every remaining piece to use.
func (m *Member) Each(use func(Piece) error) error {
	for {
		piece, err := m.Peek(0)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = use(piece)
		}
		if err != nil {
			return err
		}
		m.Advance()
	}
}

// Format looks at the member's first bytes without consuming them.
func (m *Member) Format() (Format, error) {
	start := make([]byte, 0, tarBlockSize)
	for n := 0; len(start) < tarBlockSize; n++ {
		piece, err := m.Peek(n)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Other, err
		}
		start = append(start, piece.Data[:min(len(piece.Data), tarBlockSize-len(start))]...)
	}
	if len(start) == 0 {
		return Tar, nil // Some builders write a layer without files as no bytes at all.
	}
	return sniff(start), nil
}

// Digest skips what is left of the member and returns the digest of all its bytes.
func (m *Member) Digest() (digest.Digest, error) {
	err := m.Each(func(Piece) error { return nil })
	return m.digest, err
}

// queue joins two stages. Only a stage that succeeded closes it; a failure reaches the
// other side through the context, so that it is never taken for the end of the input.
type queue[T any] struct {
	ctx   context.Context
	items chan T
}

func newQueue[T any](ctx context.Context) queue[T] {
	return queue[T]{ctx, make(chan T, queueLength)}
}

func (q queue[T]) push(item T) error {
	select {
	case q.items <- item:
		return nil
	case <-q.ctx.Done():
		return q.ctx.Err()
	}
}

func (q queue[T]) pull() (item T, err error) {
	select {
	case item, open := <-q.items:
		if !open {
			return item, io.EOF
		}
		return item, nil
	case <-q.ctx.Done():
		return item, q.ctx.Err()
	}
}

func (q queue[T]) finish(err error) error {
	if err == nil {
		close(q.items)
	}
	return err
}
