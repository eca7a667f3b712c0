package splice

import (
	"errors"
	"io"
	"math/bits"

	"github.com/klauspost/compress/zstd"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"
)

// These settings decide the blobs' bytes. Replicas agree only while they share them.
const (
	// MaxWindow is the largest window that is spliced. Splicing holds about four windows in
	// memory; past this size layers are encoded whole instead.
	MaxWindow = 32 << 20
	// seamSearch is how far past the window a seam is looked for before the head is written
	// as a frame of its own and the search starts again.
	seamSearch = 6 << 20
	// trialBlocks is how many blocks must decode from a seam before a head is encoded for it.
	trialBlocks   = 8
	encoderWindow = 2 << 20
	// proofLookahead is how many blocks a proof may take to settle without a decoder beside it.
	proofLookahead = 32
)

// Memory is about how many bytes scanning and splicing an archive with that window take.
func Memory(window int) int64 {
	const queuesAndEncoder = 32 << 20
	if window > MaxWindow {
		return queuesAndEncoder + int64(window)
	}
	return queuesAndEncoder + 4*int64(window)
}

// Splicer turns the plain layers of one archive into zstd blobs, one after another.
type Splicer struct {
	cache   Cache
	head    *head
	decoder *zstd.Decoder
}

// New returns a Splicer that keeps freshly encoded bytes in cache.
func New(cache Cache) (*Splicer, error) {
	head, err := newHead()
	if err != nil {
		return nil, err
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	return &Splicer{cache: cache, head: head, decoder: decoder}, nil
}

// Layer returns a zstd blob that decodes to the member. Each of its frames is a freshly encoded
// head and then, where a seam was found, as many of the archive's own blocks as are shown to be
// right after it: by a proof where it can judge them, and else by decoding.
func (s *Splicer) Layer(layer *scan.Member) (Blob, error) {
	blob := newBlobBuilder(s.cache)
	for {
		seamWindow, err := s.gatherHead(layer)
		if err != nil {
			return Blob{}, err
		}
		if len(s.head.plain) == 0 {
			if blob.blob.Size == 0 { // containerd refuses a blob of no bytes, so an empty layer is an empty frame.
				err = blob.addCached(append(frameHeader(0, noDictionary), emptyLastBlock...))
			}
			return blob.finish(), err
		}
		if err := s.writeFrame(blob, layer, seamWindow); err != nil {
			return Blob{}, err
		}
	}
}

// gatherHead reads the layer into s.head up to a seam, and returns the window
// there. It returns 0 if it stopped because the head is full or the layer has ended.
func (s *Splicer) gatherHead(layer *scan.Member) (seamWindow int, err error) {
	s.head.reset()
	for {
		piece, err := layer.Peek(0)
		if errors.Is(err, io.EOF) {
			return 0, nil
		} else if err != nil {
			return 0, err
		}
		room := seamSearch
		if piece.Window <= MaxWindow {
			room += piece.Window
			if piece.Block != nil && len(s.head.plain) >= max(piece.Window, 1) && s.isSeam(layer, piece.Window) {
				return piece.Window, nil
			}
		}
		if len(s.head.plain)+len(piece.Data) > room {
			return 0, nil
		}
		if err := s.head.add(piece, room); err != nil {
			return 0, err
		}
		layer.Advance()
	}
}

// isSeam tests whether the next blocks decode given only the bytes before them, with no
// inherited tables or offsets. A later block can still fail, so addBody checks them all.
func (s *Splicer) isSeam(layer *scan.Member, window int) bool {
	tried := 0
	next := func() (scan.Piece, bool) {
		piece, err := layer.Peek(tried)
		return piece, err == nil && piece.Block != nil && tried < trialBlocks
	}
	known, worst := proof{window: window}, proven
	for piece, ok := next(); ok && worst != lacksTable; piece, ok = next() {
		worst = max(worst, known.follow(piece))
		tried++
	}
	if worst != undecided {
		return worst == proven
	}
	tried = 0
	trial := replay{start: frameHeader(window, trialDictionary), next: next, accept: func(scan.Piece) { tried++ }}
	return trial.run(s.decoder, zstd.WithDecoderDictRaw(trialDictionary, s.head.plain[len(s.head.plain)-window:])) == nil
}

func (s *Splicer) writeFrame(blob *blobBuilder, layer *scan.Member, seamWindow int) error {
	window := max(seamWindow, encoderWindow)
	blob.blob.Window = max(blob.blob.Window, window)
	start, err := s.head.finish(window)
	if err != nil {
		return err
	}
	if err := s.head.store(blob, start); err != nil {
		return err
	}
	if err := s.addBody(blob, body{layer, seamWindow}, start); err != nil {
		return err
	}
	return blob.addCached(emptyLastBlock)
}

// addBody adds the archive's blocks to the frame that begins with start, for as long as they are
// right there. A block that is not only ends the frame: the next head starts with it.
func (s *Splicer) addBody(blob *blobBuilder, blocks body, start []byte) error {
	known := proof{window: blocks.window}
	take := func(piece scan.Piece) {
		blob.addArchived(piece.BlockOffset, piece.Block)
		blocks.layer.Advance()
	}
	// A decoder cannot join in later, when the blocks before have been released. So unless the
	// proof is sure to do without one, it runs from the frame's start until the proof is settled.
	if !blocks.provable() {
		frame := replay{
			start: start,
			head:  s.head.plain,
			next: func() (scan.Piece, bool) {
				piece, ok := blocks.peek(0)
				return piece, ok && !known.settled()
			},
			accept: func(piece scan.Piece) {
				known.follow(piece)
				take(piece)
			},
		}
		if err := frame.run(s.decoder); err != nil && len(frame.head) > 0 {
			return errors.Join(errors.New("freshly encoded bytes do not decode to the layer"), err)
		} else if err != nil {
			return nil //nolint:nilerr // a block that fails only ends the frame
		}
	}
	for piece, ok := blocks.peek(0); ok && known.follow(piece) == proven; piece, ok = blocks.peek(0) {
		take(piece)
	}
	return nil
}

// body is the run of whole blocks that follows a seam.
type body struct {
	layer  *scan.Member
	window int
}

func (b body) peek(n int) (scan.Piece, bool) {
	piece, err := b.layer.Peek(n) // gatherHead sees the same error next, and returns it.
	return piece, err == nil && piece.Block != nil && piece.Window <= b.window
}

// provable looks ahead, and reports whether the proof can do without a decoder: every block is
// proven until the proof is settled or the body ends.
func (b body) provable() bool {
	known := proof{window: b.window}
	for n := 0; !known.settled(); n++ {
		piece, ok := b.peek(n)
		if !ok {
			return true
		}
		if n == proofLookahead {
			// With the offsets shared, only a Huffman table can be missing. Data that does not
			// compress sets none, and is not worth decoding a head for.
			return known.offsets.allShared()
		}
		if known.follow(piece) != proven {
			return false
		}
	}
	return true
}

const (
	noDictionary    = 0
	trialDictionary = 1
)

var emptyLastBlock = []byte{1, 0, 0}

// frameHeader declares at least window, and neither a content size nor a checksum.
func frameHeader(window int, dictionary byte) []byte {
	const minWindowLog = 10
	windowLog := max(bits.Len(uint(max(window, 1)-1)), minWindowLog)
	header := []byte{0x28, 0xb5, 0x2f, 0xfd, 0, byte(windowLog-minWindowLog) << 3}
	if dictionary != noDictionary {
		header[4] = 1 // a one-byte dictionary ID follows
		header = append(header, dictionary)
	}
	return header
}
