package pack

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/catalog"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

const dataSize = 100

var sampleIndex = Index{
	Origin: Origin{Archive: "a.tar.zst", Size: 1000, Stamp: "stamp"},
	Catalog: catalog.Catalog{Blobs: map[digest.Digest]catalog.Entry{
		"zstd":  {Blob: splice.Blob{Size: 60, Spans: []splice.Span{{Cached: true, Offset: 90, Length: 10}, {Offset: 950, Length: 50}}}},
		"plain": {Blob: splice.Blob{Size: 200}, DecodedFrom: "zstd"},
	}},
	dataSize: dataSize,
}

func decodePack(tail []byte) (Index, error) {
	file := append(make([]byte, dataSize), tail...)
	return decodeIndex(bytes.NewReader(file), int64(len(file)))
}

func TestEveryChangeToAnIndexIsNoticed(t *testing.T) {
	tail, err := encodeIndex(sampleIndex)
	require.NoError(t, err)
	index, err := decodePack(tail)
	require.NoError(t, err)
	assert.Equal(t, sampleIndex, index)
	for i := range tail {
		_, err := decodePack(tail[:i])
		require.ErrorIs(t, err, ErrDamaged, "cut at %d", i)
		tail[i] ^= 1
		_, err = decodePack(tail)
		require.ErrorIs(t, err, ErrDamaged, "flipped at %d", i)
		tail[i] ^= 1
	}
}

// FuzzIndex seals its input with a right checksum, so that the checks behind that are reached.
func FuzzIndex(f *testing.F) {
	seed, err := json.Marshal(sampleIndex)
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text []byte) {
		tail, err := binary.Append(bytes.Clone(text), binary.LittleEndian, trailer{uint32(len(text)), checksum(text), [len(magic)]byte([]byte(magic))})
		require.NoError(t, err)
		index, err := decodePack(tail)
		if err != nil {
			return
		}
		for _, entry := range index.Blobs {
			if entry.DecodedFrom != "" {
				entry = index.Blobs[entry.DecodedFrom]
			}
			var total int64
			for _, span := range entry.Spans {
				total += span.Length
				require.True(t, span.Offset >= 0 && (!span.Cached || span.Offset+span.Length <= dataSize))
			}
			require.Equal(t, entry.Size, total)
		}
	})
}
