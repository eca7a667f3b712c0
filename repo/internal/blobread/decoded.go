package blobread

import (
	"bufio"
	"context"
	"io"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

const (
	// decodingMemory is shared by all layers being decoded on the fly; the rest queue.
	decodingMemory  = 128 << 20
	decoderOverhead = 1 << 20
	decodeBuffer    = 256 << 10
)

// Decoders bounds the memory of all layers that are being decoded.
type Decoders struct{ budget *semaphore.Weighted }

// NewDecoders returns Decoders with the whole budget free.
func NewDecoders() *Decoders { return &Decoders{semaphore.NewWeighted(decodingMemory)} }

// Decode returns the plain form of a zstd blob, which takes over encoded. Its first read waits
// for memory until ctx ends.
func (d *Decoders) Decode(ctx context.Context, encoded *Spans, stored splice.Blob) *DecodedLayer {
	return &DecodedLayer{ctx: ctx, budget: d.budget, encoded: encoded, stored: stored}
}

// DecodedLayer is a plain layer, decoded from its zstd blob as it is read. Reading at an
// earlier offset starts over.
type DecodedLayer struct {
	ctx     context.Context
	budget  *semaphore.Weighted
	encoded *Spans
	stored  splice.Blob

	decoder  *zstd.Decoder
	position int64
}

// SetContext replaces the context that ends the wait for memory.
func (d *DecodedLayer) SetContext(ctx context.Context) { d.ctx = ctx }

// ReadAt implements io.ReaderAt for a range that lies within the layer.
func (d *DecodedLayer) ReadAt(p []byte, off int64) (int, error) {
	if err := d.moveTo(off); err != nil {
		return 0, err
	}
	n, err := io.ReadFull(d.decoder, p)
	d.position += int64(n)
	return n, neverEOF(err)
}

// CopyRange writes n bytes from off to w.
func (d *DecodedLayer) CopyRange(w io.Writer, off, n int64) (int64, error) {
	// io.CopyBuffer ignores the buffer if w has a ReadFrom method, so that is hidden.
	return io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(d, off, n), make([]byte, decodeBuffer))
}

func (d *DecodedLayer) moveTo(off int64) error {
	if d.decoder == nil || off < d.position {
		if err := d.startOver(); err != nil {
			return err
		}
	}
	skipped, err := io.CopyN(io.Discard, d.decoder, off-d.position)
	d.position += skipped
	return neverEOF(err)
}

func (d *DecodedLayer) startOver() error {
	if d.decoder == nil {
		if err := d.budget.Acquire(d.ctx, d.memory()); err != nil {
			return err
		}
		decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(splice.MaxWindow))
		if err != nil {
			d.budget.Release(d.memory())
			return err
		}
		d.decoder = decoder
	}
	d.position = 0
	return d.decoder.Reset(bufio.NewReaderSize(io.NewSectionReader(d.encoded, 0, d.stored.Size), decodeBuffer))
}

func (d *DecodedLayer) memory() int64 {
	return decoderOverhead + int64(min(max(d.stored.Window, 0), splice.MaxWindow))
}

// Close gives the memory back and closes the files.
func (d *DecodedLayer) Close() error {
	if d.decoder != nil {
		d.decoder.Close()
		d.decoder = nil
		d.budget.Release(d.memory())
	}
	return d.encoded.Close()
}

// neverEOF turns an early end into an error, so that a short layer cannot look complete.
func neverEOF(err error) error {
	if err == io.EOF { //nolint:errorlint // only the bare value ends a copy quietly
		return io.ErrUnexpectedEOF
	}
	return err
}
