package splice

import (
	"bytes"

	"github.com/klauspost/compress/zstd"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"
)

const (
	// encoderBlock is how many bytes the encoder puts in a block, at its fastest level.
	encoderBlock = 64 << 10
	// minVerbatim is the fewest bytes of a head that are worth a span of their own.
	minVerbatim = 16 << 10
)

// head is the part of a frame that is encoded afresh. It is encoded as its pieces arrive, so that
// the archive's decoder need not wait for all of it.
type head struct {
	plain    []byte
	verbatim []verbatimRun
	encoder  *zstd.Encoder
	encoded  bytes.Buffer
}

// verbatimRun says that the archive holds plain[from:to] as it is, at offset.
type verbatimRun struct {
	from, to int
	offset   int64
}

func newHead() (*head, error) {
	// The default level takes twice the time to make the cache a twentieth smaller.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(encoderWindow), zstd.WithEncoderCRC(false))
	return &head{encoder: encoder}, err
}

func (h *head) reset() {
	h.plain, h.verbatim = h.plain[:0], h.verbatim[:0]
	h.encoded.Reset()
	h.encoded.Write(frameHeader(0, noDictionary)) // leaves room, however short the encoder's own header is
	h.encoder.Reset(&h.encoded)
}

// add appends a piece to a head that may grow to room bytes.
func (h *head) add(piece scan.Piece, room int) error {
	from := len(h.plain)
	if cap(h.plain) < room {
		h.plain = append(make([]byte, 0, room), h.plain...)
		// Growing by doubling would touch twice the memory.
		h.encoded = *bytes.NewBuffer(append(make([]byte, 0, room), h.encoded.Bytes()...))
	}
	h.plain = append(h.plain, piece.Data...)
	// An archive that is not spliced is all heads, and its spans would grow with its layers.
	if piece.DataOffset != scan.Nowhere && piece.Window > 0 && piece.Window <= MaxWindow {
		h.verbatim = append(h.verbatim, verbatimRun{from, len(h.plain), piece.DataOffset})
	}
	_, err := h.encoder.Write(piece.Data)
	return err
}

// finish returns the start of a frame that holds the head and is left open.
func (h *head) finish(window int) ([]byte, error) {
	if err := h.encoder.Flush(); err != nil {
		return nil, err
	}
	header := frameHeader(window, noDictionary)
	var replaced zstd.Header
	if err := replaced.Decode(h.encoded.Bytes()[len(header):]); err != nil {
		return nil, err
	}
	frame := h.encoded.Bytes()[replaced.HeaderSize:]
	copy(frame, header)
	return frame, nil
}

// store adds the result of finish to blob. What neither the encoder nor the archive's compressor
// could shrink is the same in both, and stays out of the cache.
func (h *head) store(blob *blobBuilder, frame []byte) error {
	stored := 0
	for end, from := len(frameHeader(0, noDictionary)), 0; end < len(frame) && from < len(h.plain); from += encoderBlock {
		kind, size := scan.BlockHeader(frame[end:])
		start := end + scan.BlockHeaderSize
		end = start + size
		if kind != scan.BlockRaw || !bytes.HasPrefix(h.plain[from:], frame[start:end]) {
			continue
		}
		for _, run := range h.verbatim {
			first, last := max(run.from, from), min(run.to, from+size)
			if last-first < minVerbatim {
				continue
			}
			if between := frame[stored : start+first-from]; len(between) > 0 {
				if err := blob.addCached(between); err != nil {
					return err
				}
			}
			blob.addArchived(run.offset+int64(first-run.from), h.plain[first:last])
			stored = start + last - from
		}
	}
	if stored == len(frame) {
		return nil
	}
	return blob.addCached(frame[stored:])
}
