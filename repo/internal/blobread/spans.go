// Package blobread reads the bytes of an indexed blob: from its spans in the archive and the
// cache, and for a plain layer by decoding those.
package blobread

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/input"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/pack"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

// Spans reads a blob whose bytes lie partly in the archive and partly in the cache.
type Spans struct {
	spans          []splice.Span
	cache, archive isotool.File
	// at is the index of the span that was read last, and start is its offset in the blob. Reads
	// mostly go forward, so the search for a span resumes there.
	at    int
	start int64
}

// OpenSpans opens the files that a blob lies in. A damaged cache is pack.ErrDamaged.
func OpenSpans(ctx context.Context, from input.Archive, indexed *pack.Pack, blob splice.Blob) (*Spans, error) {
	cache, err := indexed.OpenFor(blob)
	if err != nil {
		return nil, err
	}
	reader := &Spans{spans: blob.Spans, cache: cache}
	if slices.ContainsFunc(blob.Spans, func(span splice.Span) bool { return !span.Cached }) {
		if reader.archive, err = from.Open(ctx); err != nil {
			return nil, errors.Join(err, cache.Close())
		}
	}
	return reader, nil
}

// ReadAt implements io.ReaderAt for a range that lies within the blob.
func (r *Spans) ReadAt(p []byte, off int64) (int, error) {
	n, err := r.eachPart(off, int64(len(p)), func(file isotool.File, offset, length int64) (int64, error) {
		n, err := io.ReadFull(io.NewSectionReader(file, offset, length), p[:length])
		p = p[n:]
		return int64(n), err
	})
	return int(n), err
}

// CopyRange writes n bytes from off to w, with sendfile where it can.
func (r *Spans) CopyRange(w io.Writer, off, n int64) (int64, error) {
	return r.eachPart(off, n, func(file isotool.File, offset, length int64) (int64, error) {
		return file.CopyRange(w, offset, length)
	})
}

// eachPart maps n bytes of the blob from off, which must lie within it, to parts of files.
func (r *Spans) eachPart(off, n int64, use func(file isotool.File, offset, length int64) (int64, error)) (done int64, err error) {
	if off < r.start {
		r.at, r.start = 0, 0
	}
	for done < n && err == nil {
		span, within := r.spans[r.at], off+done-r.start
		if within >= span.Length {
			r.at, r.start = r.at+1, r.start+span.Length
			continue
		}
		file := r.archive
		if span.Cached {
			file = r.cache
		}
		var used int64
		used, err = use(file, span.Offset+within, min(span.Length-within, n-done))
		done += used
	}
	return done, err
}

// Close closes the files.
func (r *Spans) Close() error {
	if r.archive == nil {
		return r.cache.Close()
	}
	return errors.Join(r.cache.Close(), r.archive.Close())
}
