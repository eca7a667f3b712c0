package splice

import (
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"
)

var errMismatch = errors.New("decoded bytes differ from the layer")

// replay decodes a frame while it is being put together, and compares each block's output
// with the layer before the next block is asked for.
type replay struct {
	// start is the frame's beginning, and head what it has yet to decode to.
	start, head []byte
	// next offers the archive block to go on with, and accept takes it once it has matched.
	next   func() (scan.Piece, bool)
	accept func(scan.Piece)

	unread  []byte
	pending *scan.Piece
	ended   bool
}

func (r *replay) run(decoder *zstd.Decoder, options ...zstd.DOption) error {
	r.unread = r.start
	if err := decoder.ResetWithOptions(r, options...); err != nil {
		return err
	}
	_, err := decoder.WriteTo(r)
	return err
}

// Read feeds the decoder.
func (r *replay) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		if len(r.head) > 0 || r.pending != nil {
			return 0, errMismatch // it decoded to too little
		}
		if r.ended {
			return 0, io.EOF
		}
		if piece, ok := r.next(); ok {
			r.unread, r.pending = piece.Block, &piece
		} else {
			r.unread, r.ended = emptyLastBlock, true
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// Write takes the decoder's output, one block at a time.
func (r *replay) Write(decoded []byte) (int, error) {
	switch {
	case r.pending == nil && bytes.HasPrefix(r.head, decoded):
		r.head = r.head[len(decoded):]
	case r.pending != nil && bytes.Equal(r.pending.Data, decoded):
		r.accept(*r.pending)
		r.pending = nil
	default:
		return 0, errMismatch
	}
	return len(decoded), nil
}
