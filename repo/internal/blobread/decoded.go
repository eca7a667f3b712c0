package blobread

import (
	"bufio"
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

const (
	// decodingMemory is shared by all layers being decoded on the fly; the rest queue.
	decodingMemory  = 128 << 20
	decoderOverhead = 1 << 20
	decodeBuffer    = 128 << 10
	// skipStep is how much is decoded and dropped between two looks at the context.
	skipStep = 16 << 20

	// shortestTurn is how long a layer keeps its decoder at the least, and how often that is reviewed.
	shortestTurn = 250 * time.Millisecond
	// While others queue, a layer loses its decoder once that has stood idle for idleFactor times as
	// long as it has worked. Its reader is not cut off: the layer queues again, and is decoded anew up
	// to where it was. The factor keeps that repeated work under a third of a decoder's time.
	idleFactor = 2
)

// Decoders bounds the memory of all layers that are being decoded.
type Decoders struct {
	budget *semaphore.Weighted
	queued atomic.Int64
}

// NewDecoders returns Decoders with the whole budget free.
func NewDecoders() *Decoders { return &Decoders{budget: semaphore.NewWeighted(decodingMemory)} }

// Decode returns the plain form of a zstd blob, which takes over encoded. A read may wait
// for memory until ctx ends.
func (d *Decoders) Decode(ctx context.Context, encoded *Spans, stored splice.Blob) *DecodedLayer {
	return &DecodedLayer{ctx: ctx, decoders: d, encoded: encoded, stored: stored}
}

func (d *Decoders) acquire(ctx context.Context, memory int64) error {
	d.queued.Add(1)
	defer d.queued.Add(-1)
	return d.budget.Acquire(ctx, memory)
}

// DecodedLayer is a plain layer, decoded from its zstd blob as it is read. Reading at an
// earlier offset starts over.
type DecodedLayer struct {
	ctx      context.Context
	decoders *Decoders
	stored   splice.Blob

	// mu is held during a read. Between reads, review may end the turn.
	mu      sync.Mutex
	encoded *Spans
	turn    *turn
}

// turn is the time for which a layer has a decoder.
type turn struct {
	decoder  *zstd.Decoder
	position int64
	began    time.Time
	worked   time.Duration
	ended    chan struct{}
}

// SetContext replaces the context that ends the wait for memory.
func (d *DecodedLayer) SetContext(ctx context.Context) { d.ctx = ctx }

// ReadAt implements io.ReaderAt for a range that lies within the layer.
func (d *DecodedLayer) ReadAt(p []byte, off int64) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.turn == nil || off < d.turn.position {
		d.endTurn()
		if err := d.beginTurn(); err != nil {
			return 0, err
		}
	}
	t, start := d.turn, time.Now()
	defer func() { t.worked += time.Since(start) }()
	for t.position < off {
		if err := d.ctx.Err(); err != nil {
			return 0, err
		}
		skipped, err := io.CopyN(io.Discard, t.decoder, min(off-t.position, skipStep))
		if t.position += skipped; err != nil {
			return 0, neverEOF(err)
		}
	}
	n, err := io.ReadFull(t.decoder, p)
	t.position += int64(n)
	return n, neverEOF(err)
}

// CopyRange writes n bytes from off to w.
func (d *DecodedLayer) CopyRange(w io.Writer, off, n int64) (int64, error) {
	// io.CopyBuffer ignores the buffer if w has a ReadFrom method, so that is hidden.
	return io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(d, off, n), make([]byte, decodeBuffer))
}

func (d *DecodedLayer) beginTurn() error {
	if err := d.decoders.acquire(d.ctx, d.memory()); err != nil {
		return err
	}
	encoded := bufio.NewReaderSize(io.NewSectionReader(d.encoded, 0, d.stored.Size), decodeBuffer)
	decoder, err := zstd.NewReader(encoded, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(splice.MaxWindow))
	if err != nil {
		d.decoders.budget.Release(d.memory())
		return err
	}
	d.turn = &turn{decoder: decoder, began: time.Now(), ended: make(chan struct{})}
	go d.review(d.turn)
	return nil
}

// review ends a turn whose reader does not keep up, if another layer is waiting for the memory.
func (d *DecodedLayer) review(t *turn) {
	for {
		select {
		case <-t.ended:
			return
		case <-time.After(shortestTurn):
		}
		if d.decoders.queued.Load() == 0 || !d.mu.TryLock() {
			continue
		}
		if idle := time.Since(t.began) - t.worked; d.turn == t && idle > idleFactor*t.worked {
			d.endTurn()
		}
		d.mu.Unlock()
	}
}

func (d *DecodedLayer) endTurn() {
	if d.turn == nil {
		return
	}
	d.turn.decoder.Close()
	close(d.turn.ended)
	d.turn = nil
	d.encoded.freeBuffer()
	d.decoders.budget.Release(d.memory())
}

func (d *DecodedLayer) memory() int64 {
	return decoderOverhead + int64(min(max(d.stored.Window, 0), splice.MaxWindow))
}

// Close gives the memory back and closes the files.
func (d *DecodedLayer) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.endTurn()
	return d.encoded.Close()
}

// neverEOF turns an early end into an error, so that a short layer cannot look complete.
func neverEOF(err error) error {
	if err == io.EOF { //nolint:errorlint // only the bare value ends a copy quietly
		return io.ErrUnexpectedEOF
	}
	return err
}
