package splice

import (
	"bytes"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"
)

// oracle splices with no proof: it decodes every trial and every frame in full.
type oracle struct {
	t       *testing.T
	encoder *zstd.Encoder
	decoder *zstd.Decoder
}

func newOracle(t *testing.T) oracle {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(2<<20), zstd.WithEncoderCRC(false))
	require.NoError(t, err)
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	require.NoError(t, err)
	return oracle{t, encoder, decoder}
}

// piecesOf returns the pieces of each member of an archive.
func piecesOf(t *testing.T, archive []byte) (members [][]scan.Piece, err error) {
	err = scan.Members(t.Context(), bytes.NewReader(archive), func(member *scan.Member) error {
		var pieces []scan.Piece
		err := member.Each(func(piece scan.Piece) error {
			piece.Data, piece.Block = bytes.Clone(piece.Data), bytes.Clone(piece.Block)
			pieces = append(pieces, piece)
			return nil
		})
		members = append(members, pieces)
		return err
	})
	return members, err
}

// wholeBlocks returns the blocks with which pieces begins.
func wholeBlocks(pieces []scan.Piece) []scan.Piece {
	if end := slices.IndexFunc(pieces, func(piece scan.Piece) bool { return piece.Block == nil }); end >= 0 {
		return pieces[:end]
	}
	return pieces
}

// rightAfter counts the blocks that decode correctly after start, which decodes to head.
func (o oracle) rightAfter(start, head []byte, blocks []scan.Piece, options ...zstd.DOption) (count int) {
	frame := replay{start: start, head: head, accept: func(scan.Piece) { count++ }, next: func() (scan.Piece, bool) {
		if count == len(blocks) {
			return scan.Piece{}, false
		}
		return blocks[count], true
	}}
	err := frame.run(o.decoder, options...)
	require.Empty(o.t, frame.head, "the head does not decode: %v", err)
	return count
}

// rightAlone counts the blocks that decode correctly with nothing before them but the window's bytes.
func (o oracle) rightAlone(window []byte, blocks []scan.Piece) int {
	return o.rightAfter(frameHeader(len(window), trialDictionary), nil, blocks, zstd.WithDecoderDictRaw(trialDictionary, window))
}

// digest returns the digest of a layer's blob. The layer must be too short to fill a head.
func (o oracle) digest(pieces []scan.Piece) digest.Digest {
	var blob []byte
	for len(pieces) > 0 {
		var head []byte
		var blocks []scan.Piece
		window := 0
		for ; len(pieces) > 0; head, pieces = append(head, pieces[0].Data...), pieces[1:] {
			trial := wholeBlocks(pieces[:min(len(pieces), trialBlocks)])
			if from := len(head) - pieces[0].Window; from >= 0 && len(trial) > 0 && o.rightAlone(head[from:], trial) == len(trial) {
				blocks, window = wholeBlocks(pieces), pieces[0].Window
				break
			}
		}
		if end := slices.IndexFunc(blocks, func(piece scan.Piece) bool { return piece.Window > window }); end >= 0 {
			blocks = blocks[:end]
		}
		start := o.encode(head, max(window, encoderWindow))
		blob = append(blob, start...)
		for range o.rightAfter(start, head, blocks) {
			blob, pieces = append(blob, pieces[0].Block...), pieces[1:]
		}
		blob = append(blob, emptyLastBlock...)
	}
	return digest.FromBytes(blob)
}

func (o oracle) encode(head []byte, window int) []byte {
	var encoded bytes.Buffer
	o.encoder.Reset(&encoded)
	_, err := o.encoder.Write(head)
	require.NoError(o.t, err)
	require.NoError(o.t, o.encoder.Flush())
	var header zstd.Header
	require.NoError(o.t, header.Decode(encoded.Bytes()))
	return append(frameHeader(window, noDictionary), encoded.Bytes()[header.HeaderSize:]...)
}

// checkProof tries every border between a layer's blocks as a seam, and counts the verdicts.
func (o oracle) checkProof(pieces []scan.Piece, seen map[verdict]int) {
	var before []byte
	for seam, first := range pieces {
		if from := len(before) - first.Window; from >= 0 && first.Block != nil {
			blocks := wholeBlocks(pieces[seam:min(len(pieces), seam+2*trialBlocks)])
			right := o.rightAlone(before[from:], blocks)
			known := proof{window: first.Window}
			// The proof goes on past a block that only decoding could judge, as it does in a body.
			for n, block := range blocks[:min(len(blocks), right+1)] {
				result := known.follow(block)
				seen[result]++
				require.False(o.t, result == proven && n == right, "block %d after seam %d is proven, and decodes wrongly", n, seam)
				require.False(o.t, result == lacksTable && n < right, "block %d after seam %d is said to lack a table, and decodes", n, seam)
			}
		}
		before = append(before, first.Data...)
	}
}
