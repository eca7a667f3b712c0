package splice

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

type memoryCache struct{ bytes.Buffer }

func (c *memoryCache) Append(data []byte) (int64, error) {
	offset := int64(c.Len())
	c.Write(data)
	return offset, nil
}

// spliced is a blob with its spans joined.
type spliced struct {
	Blob
	bytes []byte
	// inArchive counts the spans that lie in the archive, and archived their bytes.
	inArchive int
	archived  int64
}

func spliceAll(t *testing.T, archive []byte) (blobs []spliced) {
	t.Helper()
	var cache memoryCache
	splicer, err := New(&cache)
	require.NoError(t, err)
	require.NoError(t, scan.Members(t.Context(), bytes.NewReader(archive), func(member *scan.Member) error {
		blob, err := splicer.Layer(member)
		blobs = append(blobs, spliced{Blob: blob})
		return err
	}))
	for i := range blobs {
		blob := &blobs[i]
		for _, span := range blob.Spans {
			from := cache.Bytes()
			if !span.Cached {
				from, blob.inArchive, blob.archived = archive, blob.inArchive+1, blob.archived+span.Length
			}
			blob.bytes = append(blob.bytes, from[span.Offset:][:span.Length]...)
		}
		require.Equal(t, digest.FromBytes(blob.bytes), blob.Digest)
		require.Len(t, blob.bytes, int(blob.Size))
	}
	return blobs
}

func decode(t *testing.T, blob []byte) []byte {
	t.Helper()
	plain, err := zstd.DecodeTo(nil, blob)
	require.NoError(t, err)
	return plain
}

// records returns rows that differ in a few bytes, for which compressors use repeat offsets.
func records(random *rand.Rand, size int) []byte {
	data := repotest.Text(random.Uint64(), size)
	strides := []int{5 + random.IntN(60), 70 + random.IntN(60), 140 + random.IntN(200)}
	for i, stride := 340, strides[0]; i < size; i++ {
		if random.IntN(12) == 0 {
			stride = strides[random.IntN(len(strides))]
		} else {
			data[i] = data[i-stride]
		}
	}
	return data
}

// randomLayers mixes text, noise, zeros, records and repeats, also of earlier layers.
func randomLayers(random *rand.Rand, scale int) (layers []repotest.File) {
	var parts [][]byte
	for i := range 1 + random.IntN(4) {
		var data []byte
		for range 1 + random.IntN(6) {
			size := 1 + random.IntN(scale)
			choices := [][]byte{repotest.Text(random.Uint64N(3), size), repotest.Noise(random.Uint64(), size), make([]byte, size), records(random, size)}
			choices = append(choices, parts[max(0, len(parts)-2):]...)
			parts = append(parts, choices[random.IntN(len(choices))])
			data = append(data, parts[len(parts)-1]...)
		}
		layers = append(layers, repotest.File{Path: fmt.Sprint(i), Data: data})
	}
	return layers
}

type (
	compressor func(t *testing.T, random *rand.Rand, plain []byte, windowLog int) []byte
	decoder    func(*testing.T, []byte) []byte
)

// checkSeed is the property: whatever the compressor did, the proof agrees with the full decode,
// and the blobs are those that the full decode gives, and decode to their layers.
func checkSeed(t *testing.T, seed uint64, compress compressor, decode decoder, seen map[verdict]int) (bodies int) {
	random := rand.New(rand.NewPCG(seed, seed))
	windowLog := 10 + random.IntN(1+random.IntN(9))
	layers := randomLayers(random, 4<<windowLog)
	return checkArchive(t, compress(t, random, repotest.Tar(layers...), windowLog), layers, decode, seen)
}

func checkArchive(t *testing.T, archive []byte, layers []repotest.File, decode decoder, seen map[verdict]int) (bodies int) {
	members, err := piecesOf(t, archive)
	require.NoError(t, err)
	judge, blobs := newOracle(t), spliceAll(t, archive)
	require.Len(t, blobs, len(layers))
	for i, blob := range blobs {
		judge.checkProof(members[i], seen)
		require.True(t, bytes.Equal(layers[i].Data, decode(t, blob.bytes)), "layer %d", i)
		require.Equal(t, judge.digest(members[i]), blob.Digest, "layer %d", i)
		for _, piece := range members[i] {
			if piece.Block != nil && slices.ContainsFunc(blob.Spans, func(span Span) bool { return !span.Cached && span.Offset == piece.BlockOffset }) {
				bodies++
			}
		}
	}
	return bodies
}

func checkAnyTarSplices(t *testing.T, seeds uint64, compress compressor, decode decoder) map[verdict]int {
	bodies, seen := 0, map[verdict]int{}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { bodies += checkSeed(t, seed, compress, decode, seen) })
	}
	t.Logf("%d bodies; %d blocks proven, %d undecided, %d lacking a table", bodies, seen[proven], seen[undecided], seen[lacksTable])
	assert.Greater(t, bodies, int(seeds), "too little was spliced for this to show much")
	assert.Greater(t, seen[proven], 5*seen[undecided], "the proof leaves too much to the decoder")
	assert.Positive(t, seen[lacksTable])
	return seen
}

func compressInGo(t *testing.T, random *rand.Rand, plain []byte, windowLog int) (archive []byte) {
	encoder, err := zstd.NewWriter(nil, zstd.WithWindowSize(1<<windowLog), zstd.WithEncoderConcurrency(1),
		zstd.WithEncoderLevel(zstd.EncoderLevel(1+random.IntN(3))), zstd.WithEncoderCRC(random.IntN(2) == 0))
	require.NoError(t, err)
	for frame := range slices.Chunk(plain, len(plain)/(1+random.IntN(3))+1) {
		archive = encoder.EncodeAll(frame, archive)
	}
	return archive
}

func TestAnyTarSplicesToTheSameBytes(t *testing.T) { checkAnyTarSplices(t, 60, compressInGo, decode) }

func TestMostOfALargeLayerStaysInTheArchive(t *testing.T) {
	layer := repotest.Text(1, 4<<20)
	for i := range layer {
		layer[i] += byte(i >> 18 * 50) // as from file to file, so that tables are renewed
	}
	archive := repotest.ZstdFrame(repotest.Tar(repotest.File{Path: "layer", Data: layer}), 128<<10)
	blob := spliceAll(t, archive)[0]
	assert.Equal(t, layer, decode(t, blob.bytes))
	assert.Greater(t, blob.archived, blob.Size*3/4)
}

// Noise goes into raw blocks, which pass any trial. The text after it then inherits tables
// from the text before it, and only a check of every block can notice.
func TestALateMismatchStartsANewHead(t *testing.T) {
	const window = 4 << 10
	text := repotest.Text(1, 200*window)
	layer := slices.Concat(repotest.Noise(1, 4*trialBlocks*window), text[100*window:], repotest.Noise(2, 4*trialBlocks*window))
	archive := repotest.ZstdFrame(repotest.Tar(repotest.File{Path: "before", Data: text[:100*window-1024]}, repotest.File{Path: "layer", Data: layer}), window)
	blob := spliceAll(t, archive)[1]
	assert.Equal(t, layer, decode(t, blob.bytes))
	assert.Greater(t, blob.inArchive, 1)
}

func TestALayerWithNoSeamIsEncodedInBoundedFrames(t *testing.T) {
	layer := repotest.Text(1, 2*seamSearch+1000)
	blob := spliceAll(t, repotest.Tar(repotest.File{Path: "layer", Data: layer}))[0]
	assert.True(t, bytes.Equal(layer, decode(t, blob.bytes)))
	assert.Zero(t, blob.inArchive)
}

func TestWhatDoesNotCompressStaysOutOfTheCache(t *testing.T) {
	layer := slices.Concat(repotest.Text(1, 100_000), repotest.Noise(1, 1<<20), repotest.Text(2, 100_000), repotest.Noise(2, 400_000))
	layers := []repotest.File{{Path: "layer", Data: layer}, {Path: "after", Data: repotest.Noise(3, 200_000)}}
	archive := repotest.ZstdFrame(repotest.Tar(layers...), 2<<20) // Each layer is all head.
	checkArchive(t, archive, layers, decode, map[verdict]int{})
	assert.Greater(t, spliceAll(t, archive)[0].archived, int64(1<<20))
}
