// Package scan decodes an image archive in one pass and hands out its members piece by
// piece. Each piece remembers where it came from, so that it can later be served straight
// out of the archive.
package scan

import "sync"

const (
	// BlockHeaderSize and maxBlockSize are fixed by the zstd format, RFC 8878.
	BlockHeaderSize = 3
	maxBlockSize    = 128 << 10

	// Nowhere stands in for the offset of bytes that the archive does not hold as they are.
	Nowhere int64 = -1
)

// Piece is a run of at most 128 KiB of decoded bytes. Its slices are valid until Release.
type Piece struct {
	Data []byte
	// DataOffset is where the archive holds Data verbatim, or Nowhere.
	DataOffset int64

	// Block is the zstd block, header included, that decodes to exactly Data. It is nil for
	// part of a block, for a frame's last block and for archives that are not zstd.
	Block       []byte
	BlockOffset int64
	// Window is the window of the frame that Block belongs to.
	Window int

	buffer *buffer
}

type buffer struct {
	data  [maxBlockSize]byte
	block [BlockHeaderSize + maxBlockSize]byte
}

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func newBuffer() *buffer { return buffers.Get().(*buffer) }

// Release gives the piece's memory back.
func (p Piece) Release() {
	if p.buffer != nil {
		buffers.Put(p.buffer)
	}
}

// skip drops the piece's first n bytes, after which it is no longer a whole block.
func (p *Piece) skip(n int) {
	p.Data, p.Block = p.Data[n:], nil
	if p.DataOffset != Nowhere {
		p.DataOffset += int64(n)
	}
}

// cut moves the piece's first n bytes into a piece of their own.
func (p *Piece) cut(n int) Piece {
	front := Piece{DataOffset: p.DataOffset, Window: p.Window, buffer: newBuffer()}
	front.Data = append(front.buffer.data[:0], p.Data[:n]...)
	p.skip(n)
	return front
}
