package splice

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// The blocks in this file are written byte by byte, to reach what compressors seldom write.
const smallWindow = 1 << 10

func blockOf(kind scan.BlockKind, content []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(content)<<3|int(kind)<<1))[:scan.BlockHeaderSize], content...)
}

func rawBlock(data []byte) []byte { return blockOf(scan.BlockRaw, data) }

// sequence is a match of 8 bytes, after one literal or none.
type sequence struct {
	offsetValue int
	literals    byte
}

func newOffset(offset int) sequence { return sequence{offset + 3, 1} }

// block holds only this sequence, and gives each table as one symbol. The bitstream is then the
// offset's extra bits under the end mark, which is the value itself.
func (s sequence) block() []byte {
	const modes, matchLengthCode = modeRLE<<6 | modeRLE<<4 | modeRLE<<2, 8 - 3
	code := bits.Len(uint(s.offsetValue)) - 1
	return blockOf(scan.BlockCompressed, slices.Concat([]byte{s.literals << 3}, []byte("x")[:s.literals],
		[]byte{1, modes, s.literals, byte(code), matchLengthCode}, binary.LittleEndian.AppendUint32(nil, uint32(s.offsetValue))[:code/8+1]))
}

// archiveOf returns an archive whose one member holds a window of noise, what the blocks decode
// to, and then zeros.
func archiveOf(blocks ...[]byte) []byte {
	const size = 64 * smallWindow
	plain := repotest.Tar(repotest.File{Path: "layer", Data: make([]byte, size)})
	const header = 512
	zeros := binary.LittleEndian.AppendUint32(nil, uint32(len(plain))<<3|0b011) // a last block that repeats one byte
	return slices.Concat(frameHeader(smallWindow, noDictionary), rawBlock(plain[:header]), rawBlock(repotest.Noise(1, smallWindow)),
		slices.Concat(blocks...), emptyLastBlock, frameHeader(len(plain), noDictionary), zeros)
}

// With noise in the window and other offsets before the seam, no match is right by chance. So the
// proof must accept exactly the blocks that decode.
func TestTheProofFollowsEveryUseOfARepeatOffset(t *testing.T) {
	const length = 4
	choices := []sequence{{}, {1, 1}, {2, 1}, {3, 1}, {1, 0}, {2, 0}, {3, 0}}
	judge := newOracle(t)
	for number := range 7 * 7 * 7 * 7 {
		blocks := [][]byte{newOffset(900).block(), newOffset(800).block(), newOffset(700).block()}
		for i, rest := 0, number; i < length; i, rest = i+1, rest/len(choices) {
			next := choices[rest%len(choices)]
			if next == (sequence{}) {
				next = newOffset(200 + 100*i)
			}
			blocks = append(blocks, next.block())
		}
		members, err := piecesOf(t, archiveOf(blocks...))
		require.NoError(t, err)
		before, after := members[0][:4], members[0][4:][:length]
		window := slices.Concat(before[0].Data, before[1].Data, before[2].Data, before[3].Data)
		known, accepted := proof{window: smallWindow}, 0
		for accepted < length && known.follow(after[accepted]) == proven {
			accepted++
		}
		require.Equal(t, judge.rightAlone(window[len(window)-smallWindow:], after), accepted, "case %d", number)
	}
}

// The proof relies on this. The zstd program follows such a match if it still has the bytes.
func TestTheScanRefusesAMatchBeyondTheWindow(t *testing.T) {
	for offset, wantRefused := range map[int]bool{smallWindow: false, smallWindow + 1: true} {
		_, err := piecesOf(t, archiveOf(newOffset(offset).block()))
		assert.Equal(t, wantRefused, err != nil, "offset %d: %v", offset, err)
	}
}

// literalsBlock holds seven Huffman-coded literals and no sequence. Without a table it reuses the last.
func literalsBlock(table ...byte) []byte {
	const count, bitstream = 7, 0b1_0110101
	kind := literalsReusingTable
	if len(table) > 0 {
		kind = literalsWithTable
	}
	header := binary.LittleEndian.AppendUint32(nil, uint32(kind)|count<<4|uint32(len(table)+1)<<14)[:3]
	return blockOf(scan.BlockCompressed, slices.Concat(header, table, []byte{bitstream, 0}))
}

// oneBitTable gives the bytes 0 and 1 a code of one bit each.
var oneBitTable = []byte{128, 0x10}

// matches returns pairs of blocks that set every FSE table and offset, and no Huffman table.
func matches(pairs int) []byte {
	return bytes.Repeat(slices.Concat(newOffset(1000).block(), newOffset(990).block()), pairs)
}

// settling returns blocks that pass a trial and set every table and offset.
func settling() []byte { return slices.Concat(literalsBlock(oneBitTable...), matches(trialBlocks)) }

// No decoder runs beside the proof so long after the seam, so the proof alone must notice.
func TestALateReuseOfTheHuffmanTableEndsTheFrame(t *testing.T) {
	window := rawBlock(repotest.Noise(1, smallWindow))
	archive := bytes.Replace(archiveOf(matches(proofLookahead), literalsBlock()), window, slices.Concat(literalsBlock(oneBitTable...), window), 1)
	blob := spliceAll(t, archive)[0]
	assert.Equal(t, decode(t, archive)[512:][:64*smallWindow], decode(t, blob.bytes))
	assert.Equal(t, int64(len(matches(proofLookahead))), blob.archived)
}

// A frame that ends with an empty block shows no border between its pieces and the next frame's.
func TestANewFrameDoesNotKeepTheOffsets(t *testing.T) {
	archive := archiveOf(settling(), emptyLastBlock, frameHeader(smallWindow, noDictionary), rawBlock(repotest.Noise(2, 100)), sequence{2, 1}.block())
	blob := spliceAll(t, archive)[0]
	assert.Equal(t, decode(t, archive)[512:][:64*smallWindow], decode(t, blob.bytes))
	assert.Positive(t, blob.inArchive)
}

// Both the head and the archive leave an offset that leads into a run of one byte. Only decoding
// shows that, however long after the seam the offset is used.
func TestDecodingJudgesWhatTheProofCannot(t *testing.T) {
	for _, quiet := range []int{0, trialBlocks, proofLookahead + 1} {
		run := rawBlock(bytes.Repeat([]byte("x"), smallWindow))
		archive := archiveOf(bytes.Repeat(run, quiet), sequence{1, 1}.block(), settling())
		members, err := piecesOf(t, archive)
		require.NoError(t, err)
		blob := spliceAll(t, archive)[0]
		assert.Equal(t, newOracle(t).digest(members[0]), blob.Digest, quiet)
		assert.Equal(t, 1, blob.inArchive, quiet)
	}
}

// FuzzProofOfAnyBlocks changes the compressed bytes, and so reaches blocks that no compressor writes.
func FuzzProofOfAnyBlocks(f *testing.F) {
	f.Add(slices.Concat(newOffset(900).block(), newOffset(50).block(), sequence{1, 0}.block(), sequence{3, 0}.block()))
	for seed := range uint64(4) {
		frame := repotest.ZstdFrame(records(rand.New(rand.NewPCG(seed, 0)), 6*smallWindow), smallWindow)
		f.Add(slices.Concat(emptyLastBlock, frame, frameHeader(smallWindow, noDictionary)))
	}
	f.Fuzz(func(t *testing.T, blocks []byte) {
		archive := archiveOf(blocks)
		members, err := piecesOf(t, archive)
		if err != nil || len(members) == 0 {
			return
		}
		newOracle(t).checkProof(members[0], map[verdict]int{})
		var layer []byte
		for _, piece := range members[0] {
			layer = append(layer, piece.Data...)
		}
		require.True(t, bytes.Equal(layer, decode(t, spliceAll(t, archive)[0].bytes)))
	})
}

func FuzzProofOfAnyEncoding(f *testing.F) {
	f.Add(uint64(1000))
	f.Fuzz(func(t *testing.T, seed uint64) { checkSeed(t, seed, compressInGo, decode, map[verdict]int{}) })
}
