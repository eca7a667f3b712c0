//go:build linux

package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/errdefs"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/transfer"
)

const (
	// ingestPrefix and the digest name a blob's ingest, so that the next run finds and resumes it.
	ingestPrefix = "upgrade-repo-"
	// chunkSize leaves room for a request's other fields within gRPC's pooled 1 MiB buffers.
	chunkSize = 1<<20 - 4<<10
	// writeAttempts allows for a damaged leftover of an earlier run, and then for one bad transfer.
	writeAttempts = 3
)

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// Opener opens a blob's bytes from an offset on.
type Opener func(offset int64) (io.ReadCloser, error)

// WriteBlobWithRetry is WriteBlob for a source that can be opened again. It starts over if
// the blob turns out to be damaged.
func (s *Store) WriteBlobWithRetry(ctx context.Context, blob ocispec.Descriptor, labels map[string]string, open Opener) (err error) {
	for range writeAttempts {
		if err = s.WriteBlob(ctx, blob, labels, open); !errors.Is(err, transfer.ErrCorrupt) {
			break
		}
	}
	return err
}

// WriteBlob puts a blob in the content store and under ctx's lease. It does not call open if the
// blob is already there. containerd hashes what it receives; a mismatch is transfer.ErrCorrupt.
func (s *Store) WriteBlob(ctx context.Context, blob ocispec.Descriptor, labels map[string]string, open Opener) error {
	ref := ingestPrefix + blob.Digest.String()
	// Closing a writer does not end its gRPC stream, which would keep a goroutine until ctx ends.
	stream, endStream := context.WithCancel(ctx)
	defer endStream()
	writer, err := content.OpenWriter(stream, s.content, content.WithRef(ref), content.WithDescriptor(blob))
	if err == nil {
		err = s.writeAndCommit(ctx, writer, blob, labels, open)
	} else {
		err = s.wrap("opening "+blob.Digest.String(), err)
	}
	switch {
	case errdefs.IsAlreadyExists(err) && len(labels) > 0:
		return s.SetBlobLabels(ctx, blob.Digest, labels)
	case errdefs.IsAlreadyExists(err):
		return nil
	case errors.Is(err, transfer.ErrCorrupt):
		if abortErr := s.content.Abort(ctx, ref); abortErr != nil && !errdefs.IsNotFound(abortErr) {
			return s.wrap("discarding "+blob.Digest.String(), abortErr)
		}
	}
	return err
}

func (s *Store) writeAndCommit(ctx context.Context, writer content.Writer, blob ocispec.Descriptor, labels map[string]string, open Opener) error {
	defer writer.Close()
	status, err := writer.Status()
	if err != nil {
		return s.wrap("resuming "+blob.Digest.String(), err)
	}
	if status.Offset < blob.Size {
		source, err := open(status.Offset)
		if err != nil {
			return err
		}
		defer source.Close()
		if err := s.copyChunks(writer, source, blob.Size-status.Offset); err != nil {
			return err
		}
	}
	err = writer.Commit(ctx, blob.Size, blob.Digest, content.WithLabels(labels))
	if errdefs.IsFailedPrecondition(err) {
		return fmt.Errorf("%s %w", blob.Digest, transfer.ErrCorrupt)
	}
	return s.wrap("committing "+blob.Digest.String(), err)
}

// copyChunks sends full chunks, since each write is a round trip to containerd.
func (s *Store) copyChunks(writer io.Writer, source io.Reader, size int64) error {
	chunk := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(chunk)
	for size > 0 {
		read, readErr := io.ReadFull(source, chunk[:min(size, chunkSize)])
		// Bytes that arrived before a read error are still written, so that the next run resumes after them.
		if _, err := writer.Write(chunk[:read]); err != nil && readErr == nil {
			return s.wrap("writing a layer", err)
		}
		if readErr != nil {
			return fmt.Errorf("the transfer broke off: %w", readErr)
		}
		size -= int64(read)
	}
	return nil
}
