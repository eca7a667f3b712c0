// Package blobread reads the bytes of an indexed blob: from its spans in the archive and the
// cache, and for a plain layer by decoding those. It checks them on the way.
package blobread

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/input"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/pack"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

const chunkSize = splice.SumSize

var chunkBuffers = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// AlteredError reports bytes of the archive that differ from what they were when it was indexed.
type AlteredError struct {
	Blob digest.Digest
	// Offset is a place in the blob at which a read fails for as long as the damage lasts.
	Offset int64
}

func (e *AlteredError) Error() string {
	return fmt.Sprintf("the bytes of layer %s have changed since it was indexed", e.Blob)
}

// Spans reads a blob whose bytes lie partly in the archive and partly in the cache. Wrong bytes end
// a read with pack.ErrDamaged if they are in the cache, and with an *AlteredError if not.
type Spans struct {
	// OnError, if set, is given the error of each read, and returns the one that the caller gets.
	OnError func(error) error

	files files
	blob  splice.Blob
	memo  *pack.Memo

	buffer *[chunkSize]byte
	// chunk is the checked content of buffer, and chunkAt its offset in the blob.
	chunk   []byte
	chunkAt int64
}

// OpenSpans opens the files that a blob lies in. A damaged cache is pack.ErrDamaged.
func OpenSpans(ctx context.Context, from input.Archive, indexed *pack.Pack, blob splice.Blob) (*Spans, error) {
	cache, err := indexed.OpenFor(blob)
	if err != nil {
		return nil, err
	}
	r := &Spans{files: files{spans: blob.Spans, cache: cache}, blob: blob, memo: indexed.Memo(blob.Digest)}
	if slices.ContainsFunc(blob.Spans, func(span splice.Span) bool { return !span.Cached }) {
		r.files.archive, err = from.Open(ctx)
		if err != nil {
			return nil, errors.Join(err, cache.Close())
		}
	} else if blob.Size > 0 && blob.Size <= chunkSize {
		// A manifest or a config is read before its answer begins, so that damage only delays it.
		if _, err := r.chunkFrom(0); err != nil {
			return nil, errors.Join(err, r.Close())
		}
	}
	return r, nil
}

// ReadAt implements io.ReaderAt for a range that lies within the blob.
func (r *Spans) ReadAt(p []byte, off int64) (n int, err error) {
	for n < len(p) {
		chunk, err := r.chunkFrom(off + int64(n))
		if err != nil {
			return n, r.report(err)
		}
		n += copy(p[n:], chunk)
	}
	return n, nil
}

// chunkFrom returns the bytes from off to the end of their chunk, once that has matched its sum.
// They are valid until the next call.
func (r *Spans) chunkFrom(off int64) ([]byte, error) {
	start := off - off%chunkSize
	if r.chunk != nil && r.chunkAt == start {
		return r.chunk[off-start:], nil
	}
	if !r.blob.Sums.Cover(r.blob.Size) {
		var err error
		if r.blob.Sums, err = r.memo.Sums(r.computeSums); err != nil {
			return nil, err
		}
	}
	chunk, err := r.readUnchecked(start)
	if err != nil {
		return nil, err
	}
	if !r.blob.Sums.Match(start, chunk) {
		return nil, r.blame(start)
	}
	r.chunk, r.chunkAt = chunk, start
	return chunk[off-start:], nil
}

func (r *Spans) readUnchecked(start int64) ([]byte, error) {
	if r.buffer == nil {
		r.buffer = chunkBuffers.Get().(*[chunkSize]byte)
	}
	r.chunk = nil
	chunk := r.buffer[:min(chunkSize, r.blob.Size-start)]
	return chunk, r.files.read(chunk, start)
}

// computeSums serves the packs that were written without sums. The blob's digest vouches for them.
func (r *Spans) computeSums() (sums splice.Sums, err error) {
	digester := digest.SHA256.Digester()
	for start := int64(0); start < r.blob.Size; start += chunkSize {
		chunk, err := r.readUnchecked(start)
		if err != nil {
			return nil, err
		}
		digester.Hash().Write(chunk)
		sums = sums.Add(start, chunk)
	}
	if digester.Digest() != r.blob.Digest {
		return nil, r.blame(0)
	}
	return sums, nil
}

// blame finds out which file holds the wrong bytes that a read at offset has met.
func (r *Spans) blame(offset int64) error {
	altered := &AlteredError{Blob: r.blob.Digest, Offset: offset}
	if r.files.archive == nil {
		return fmt.Errorf("%w: %s", pack.ErrDamaged, altered.Error())
	}
	if err := pack.CheckCached(r.files.cache, r.blob); err != nil {
		return err
	}
	return altered
}

func (r *Spans) report(err error) error {
	if err == nil || r.OnError == nil {
		return err
	}
	return r.OnError(err)
}

// freeBuffer gives up the memory of the last chunk. The next read takes it anew.
func (r *Spans) freeBuffer() {
	if r.buffer != nil {
		chunkBuffers.Put(r.buffer)
		r.buffer, r.chunk = nil, nil
	}
}

// Close closes the files.
func (r *Spans) Close() error {
	r.freeBuffer()
	return r.files.close()
}
