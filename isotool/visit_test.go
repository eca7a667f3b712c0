package isotool

import (
	"bytes"
	"io"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHashAndVisitDeliversEachFileFromThePassThatHashes(t *testing.T) {
	image, tree := gunzip(t, "harvester.iso"), masteredTree(t)
	o := newOrigin(t, image)
	source := open(t, o.url)
	o.sent.Store(0)
	var got sync.Map
	sum, err := source.HashAndVisit(t.Context(), VisitOptions{
		SHA512: sumOf(image),
		Files:  []string{largeFile, smallFile, "links/file", "plain/empty", "modes/secret"},
		Visit: func(name string, content io.Reader) {
			if name != "modes/secret" { // a visitor may leave at once
				data, err := io.ReadAll(content)
				assert.NoError(t, err)
				got.Store(name, data)
			}
		},
	})
	require.NoError(t, err)
	assert.Equal(t, sumOf(image), sum.Hex)
	assert.LessOrEqual(t, int(o.sent.Load()), len(image))
	for name, truth := range map[string]string{largeFile: largeFile, smallFile: smallFile, "links/file": smallFile, "plain/empty": "plain/empty"} {
		data, visited := got.Load(name)
		require.True(t, visited, name)
		assert.True(t, bytes.Equal(tree[truth].Data, data.([]byte)), name)
	}
}

func TestHashAndVisitPassesAFaultToTheVisitor(t *testing.T) {
	o := newOrigin(t, gunzip(t, "harvester.iso"))
	source := open(t, o.url)
	o.behave(inTurn(normally, cuttingAfter(0)))
	var seen error
	_, err := source.HashAndVisit(t.Context(), VisitOptions{
		Files: []string{largeFile},
		Visit: func(_ string, content io.Reader) { _, seen = io.ReadAll(content) },
	})
	requireFault(t, err)
	requireFault(t, seen)
}
