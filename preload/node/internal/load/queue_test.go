//go:build linux

package load

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sizesFrom takes a blob for each of the ends, and returns their sizes. -1 stands for none.
func sizesFrom(t *testing.T, q *queue, largest ...bool) (sizes []int64) {
	for _, end := range largest {
		task, err := q.next(t.Context(), end)
		require.NoError(t, err)
		if task == nil {
			task = &blobTask{missing: -1}
		}
		sizes = append(sizes, task.missing)
	}
	return sizes
}

func TestQueueGivesEachBlobOnceAndImageByImageFromBothEnds(t *testing.T) {
	shared := &blobTask{missing: 5}
	q := newQueue([][]*blobTask{
		{shared, {missing: 20}, {missing: 3}},
		{{missing: 2}, {missing: 90}, shared},
		nil,
		{{missing: 1}, shared},
	}, nil)
	assert.Equal(t, []int64{90, 5, 1, 2, 20, 3, -1, -1}, sizesFrom(t, q, true, false, false, true, true, false, true, false))
}

func TestQueueHoldsBackWhatAnArchiveMayDeliver(t *testing.T) {
	archivesRead := make(chan struct{})
	q := newQueue([][]*blobTask{{{missing: 1, inArchive: true}}, {{missing: 2}}, {{missing: 3}}, {{missing: 4}}}, archivesRead)
	assert.Equal(t, []int64{2}, sizesFrom(t, q, false))
	close(archivesRead)
	assert.Equal(t, []int64{4, 1, 3}, sizesFrom(t, q, true, false, false))

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := newQueue([][]*blobTask{{{inArchive: true}}}, make(chan struct{})).next(ctx, true)
	assert.ErrorIs(t, err, context.Canceled)
}
