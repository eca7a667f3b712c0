//go:build linux

package store_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"
	"testing/iotest"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/storetest"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestWriteBlobResumesAndStartsOverOnDamage(t *testing.T) {
	const cut = 1<<20 + 100
	data := repotest.Noise(1, 3<<20)
	blob := ocispec.Descriptor{Digest: digest.FromBytes(data), Size: int64(len(data))}
	for name, c := range map[string]struct {
		leftover []byte
		offsets  []int64
	}{
		"sound leftover":   {data[:cut], []int64{cut}},
		"damaged leftover": {make([]byte, cut), []int64{cut, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, containerd := storetest.New(t)
			store, reset := containerd.Store(t), errors.New("connection reset")
			require.ErrorIs(t, store.WriteBlob(ctx, blob, nil, func(int64) (io.ReadCloser, error) {
				return io.NopCloser(io.MultiReader(bytes.NewReader(c.leftover), iotest.ErrReader(reset))), nil
			}), reset)
			state, err := store.Scan(ctx, nil)
			require.NoError(t, err)
			assert.EqualValues(t, cut, state.Partial[blob.Digest])

			var offsets []int64
			require.NoError(t, store.WriteBlobWithRetry(ctx, blob, nil, func(offset int64) (io.ReadCloser, error) {
				offsets = append(offsets, offset)
				return io.NopCloser(bytes.NewReader(data[offset:])), nil
			}))
			assert.Equal(t, c.offsets, offsets)
			stored, err := content.ReadBlob(ctx, containerd.Content, blob)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(data, stored))
		})
	}
}

// streamingStore keeps the context of its last writer, which over gRPC holds that writer's stream open.
type streamingStore struct {
	content.Store
	stream context.Context
}

func (s *streamingStore) Writer(ctx context.Context, options ...content.WriterOpt) (content.Writer, error) {
	s.stream = ctx
	return s.Store.Writer(ctx, options...)
}

func TestWriteBlobEndsItsStream(t *testing.T) {
	ctx, containerd := storetest.New(t)
	streams := &streamingStore{Store: containerd.Content}
	containerd.Content = streams
	data := []byte("a layer")
	blob := ocispec.Descriptor{Digest: digest.FromBytes(data), Size: int64(len(data))}
	require.NoError(t, containerd.Store(t).WriteBlob(ctx, blob, nil, func(int64) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(data)), nil
	}))
	assert.ErrorIs(t, streams.stream.Err(), context.Canceled)
}
