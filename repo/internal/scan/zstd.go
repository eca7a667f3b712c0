package scan

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

// MaxWindow is the largest zstd window that an archive may have. It is the most that the
// zstd program itself decodes without a flag.
const MaxWindow = 128 << 20

const checksumSize = 4

// BlockKind says how a zstd block stores its bytes.
type BlockKind int

// The kinds of block, as RFC 8878 numbers them.
const (
	BlockRaw BlockKind = iota
	BlockRLE
	BlockCompressed
)

// BlockHeader returns the kind of the block that begins with start, and how many bytes follow its header.
func BlockHeader(start []byte) (kind BlockKind, size int) {
	header := int(start[0]) | int(start[1])<<8 | int(start[2])<<16
	if kind = BlockKind(header >> 1 & 3); kind == BlockRLE {
		return kind, 1
	}
	return kind, header >> 3
}

// blockWalker is both the input and the output of a zstd decoder. It feeds the decoder one
// header or block at a time. With concurrency 1 the decoder reads no further than the block
// that it decodes, so each write of output belongs to the block that was fed last.
type blockWalker struct {
	archive *bufio.Reader
	emit    func(Piece) error

	offset  int64 // of archive's next byte
	unread  []byte
	step    func() error
	frame   zstd.Header
	current Piece
	scratch [zstd.HeaderMaxSize]byte
}

func decodeZstd(archive *bufio.Reader, emit func(Piece) error) error {
	walker := &blockWalker{archive: archive, emit: emit}
	walker.step = walker.readFrameHeader
	decoder, err := zstd.NewReader(walker, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxWindow))
	if err != nil {
		return err
	}
	defer decoder.Close()
	_, err = decoder.WriteTo(walker)
	return err
}

func (w *blockWalker) Read(p []byte) (int, error) {
	for len(w.unread) == 0 {
		if err := w.step(); err != nil {
			return 0, err
		}
	}
	n := copy(p, w.unread)
	w.unread = w.unread[n:]
	return n, nil
}

func (w *blockWalker) Write(decoded []byte) (int, error) {
	piece := w.current
	if piece.buffer == nil || len(decoded) > maxBlockSize {
		return 0, errors.New("the zstd decoder's output does not match the archive's blocks")
	}
	w.current = Piece{}
	piece.Data = append(piece.buffer.data[:0], decoded...)
	return len(decoded), w.emit(piece)
}

func (w *blockWalker) readFrameHeader() error {
	if err := endOfStreams(w.archive); err != nil {
		return err
	}
	start, err := w.archive.Peek(zstd.HeaderMaxSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err := w.frame.Decode(start); err != nil {
		return fmt.Errorf("no zstd frame at byte %d: %w", w.offset, cutShort(err))
	}
	if w.frame.Skippable {
		skipped, err := io.CopyN(io.Discard, w.archive, int64(w.frame.HeaderSize)+int64(w.frame.SkippableSize))
		w.offset += skipped
		return cutShort(err)
	}
	if window := frameWindow(w.frame); window > MaxWindow {
		return fmt.Errorf("%w: its zstd window is %d MiB and the limit is %d MiB; compress it again with --long=27 or less",
			ErrUnsupported, window>>20, MaxWindow>>20)
	}
	w.step = w.readBlock
	return w.take(w.scratch[:w.frame.HeaderSize])
}

func (w *blockWalker) readBlock() error {
	start, err := w.archive.Peek(BlockHeaderSize)
	if err != nil {
		return cutShort(err)
	}
	last := start[0]&1 == 1
	kind, size := BlockHeader(start)
	if size > maxBlockSize {
		return fmt.Errorf("the zstd block at byte %d is larger than the format allows", w.offset)
	}

	w.current.Release() // still set only if the block before was empty
	w.current = Piece{DataOffset: Nowhere, BlockOffset: w.offset, Window: int(frameWindow(w.frame)), buffer: newBuffer()}
	block := w.current.buffer.block[:BlockHeaderSize+size]
	if kind == BlockRaw {
		w.current.DataOffset = w.offset + BlockHeaderSize
	}
	if last {
		w.step = w.readChecksum
	} else {
		w.current.Block = block
	}
	return w.take(block)
}

func (w *blockWalker) readChecksum() error {
	w.step = w.readFrameHeader
	if !w.frame.HasCheckSum {
		return nil
	}
	return w.take(w.scratch[:checksumSize])
}

// take fills into from the archive and offers it to the decoder.
func (w *blockWalker) take(into []byte) error {
	if _, err := io.ReadFull(w.archive, into); err != nil {
		return cutShort(err)
	}
	w.offset += int64(len(into))
	w.unread = into
	return nil
}

func frameWindow(header zstd.Header) uint64 {
	if header.SingleSegment {
		return header.FrameContentSize
	}
	return header.WindowSize
}

// Window returns the zstd window of the archive that begins with start, or 0 if it has none.
func Window(start []byte) int {
	var header zstd.Header
	for header.Decode(start) == nil {
		if !header.Skippable { // pzstd puts one of those first
			return int(min(frameWindow(header), MaxWindow))
		}
		start = start[min(int64(header.HeaderSize)+int64(header.SkippableSize), int64(len(start))):]
	}
	return 0
}
