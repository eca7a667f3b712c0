//go:build linux

package store

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/transfer"
)

// hashers is low because the node's workloads need its disk too.
const hashers = 2

// Hasher hashes layers, and remembers the sound ones so that a run reads each only once.
type Hasher struct {
	// Meter is told of every read.
	Meter *transfer.Meter
	sound sync.Map
}

// Hash reads every layer on the node that the wanted images use or could reuse, and marks in
// state those that do not match their digests.
func (h *Hasher) Hash(ctx context.Context, state *State, wanted preload.Wanted) error {
	layers := state.layersFor(wanted.Images)
	for _, image := range wanted.Unavailable {
		for _, layer := range state.Images[image.Name].Layers {
			layers[layer.Digest] = true
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(hashers)
	for blob := range layers {
		size, present := state.Blobs[blob]
		if _, known := h.sound.Load(blob); known || !present {
			continue
		}
		group.Go(func() error {
			matches, err := h.matches(ctx, state.store, ocispec.Descriptor{Digest: blob, Size: size})
			if matches {
				h.sound.Store(blob, true)
			} else if err == nil {
				state.noteDamage(blob)
			}
			return state.store.wrap("hashing "+blob.String(), err)
		})
	}
	err := group.Wait()
	state.dropDamaged()
	return err
}

func (h *Hasher) matches(ctx context.Context, from *Store, blob ocispec.Descriptor) (bool, error) {
	verifier := blob.Digest.Verifier()
	reader, err := from.content.ReaderAt(ctx, blob)
	if err == nil {
		defer reader.Close()
		chunk := chunks.Get().(*[chunkSize]byte)
		defer chunks.Put(chunk)
		_, err = io.CopyBuffer(activeWriter{verifier, h.Meter}, io.NewSectionReader(reader, 0, blob.Size), chunk[:])
	}
	if err = nativeError(err); isGoneOrShort(err) {
		return false, nil
	}
	return err == nil && verifier.Verified(), err
}

func isGoneOrShort(err error) bool {
	return errdefs.IsNotFound(err) || errdefs.IsOutOfRange(err) || errors.Is(err, io.EOF)
}

// activeWriter reports each write to the stall watchdog.
type activeWriter struct {
	verifier digest.Verifier
	meter    *transfer.Meter
}

func (w activeWriter) Write(p []byte) (int, error) {
	w.meter.NoteActivity()
	return w.verifier.Write(p)
}
