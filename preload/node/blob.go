//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/errdefs"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	// ingestPrefix and the digest name a blob's ingest, so that the next run finds and resumes it.
	ingestPrefix = "upgrade-repo-"
	// chunkSize leaves room for a request's other fields within gRPC's pooled 1 MiB buffers.
	chunkSize = 1<<20 - 4<<10
	// fetchTries allows for a damaged leftover of an earlier run, and then for one bad transfer.
	fetchTries = 3
)

// ErrCorrupt reports bytes from the repo that are not what it declared. They are never kept.
var ErrCorrupt = errors.New("arrived damaged")

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// opener gives a blob's bytes from an offset on.
type opener func(offset int64) (io.ReadCloser, error)

// storeWithRetry starts over when the blob turns out damaged.
func (n *Node) storeWithRetry(ctx context.Context, blob ocispec.Descriptor, labels map[string]string, open opener) (err error) {
	for range fetchTries {
		if err = n.store(ctx, blob, labels, open); !errors.Is(err, ErrCorrupt) {
			break
		}
	}
	return err
}

// store puts a blob in the content store and under ctx's lease. It opens nothing if the blob
// is there. containerd hashes what it receives and commits only a match.
func (n *Node) store(ctx context.Context, blob ocispec.Descriptor, labels map[string]string, open opener) error {
	ref := ingestPrefix + blob.Digest.String()
	writer, err := content.OpenWriter(ctx, n.content, content.WithRef(ref), content.WithDescriptor(blob))
	if err == nil {
		err = n.fill(ctx, writer, blob, labels, open)
	} else {
		err = n.failed("opening "+blob.Digest.String(), err)
	}
	switch {
	case errdefs.IsAlreadyExists(err) && len(labels) > 0:
		_, err = n.content.Update(ctx, content.Info{Digest: blob.Digest, Labels: labels}, labelPaths(labels)...)
		return n.failed("labelling "+blob.Digest.String(), err)
	case errdefs.IsAlreadyExists(err):
		return nil
	case errors.Is(err, ErrCorrupt):
		if abortErr := n.content.Abort(ctx, ref); abortErr != nil && !errdefs.IsNotFound(abortErr) {
			return n.failed("discarding "+blob.Digest.String(), abortErr)
		}
	}
	return err
}

func (n *Node) fill(ctx context.Context, writer content.Writer, blob ocispec.Descriptor, labels map[string]string, open opener) error {
	defer writer.Close()
	status, err := writer.Status()
	if err != nil {
		return n.failed("resuming "+blob.Digest.String(), err)
	}
	if status.Offset < blob.Size {
		source, err := open(status.Offset)
		if err != nil {
			return err
		}
		defer source.Close()
		if err := n.copyChunks(writer, source, blob.Size-status.Offset); err != nil {
			return err
		}
	}
	err = writer.Commit(ctx, blob.Size, blob.Digest, content.WithLabels(labels))
	if errdefs.IsFailedPrecondition(err) {
		return fmt.Errorf("%s %w", blob.Digest, ErrCorrupt)
	}
	return n.failed("committing "+blob.Digest.String(), err)
}

// copyChunks sends full chunks, since each write is a round trip to containerd.
func (n *Node) copyChunks(writer io.Writer, source io.Reader, size int64) error {
	chunk := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(chunk)
	for size > 0 {
		read, readErr := io.ReadFull(source, chunk[:min(size, chunkSize)])
		// What came before a cut is worth keeping for the next run.
		if _, err := writer.Write(chunk[:read]); err != nil && readErr == nil {
			return n.failed("writing a layer", err)
		}
		if readErr != nil {
			return fmt.Errorf("the transfer broke off: %w", readErr)
		}
		size -= int64(read)
	}
	return nil
}
