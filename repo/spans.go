package repo

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/pack"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

// spanReader reads a blob whose bytes lie partly in the archive and partly in the cache.
type spanReader struct {
	spans          []splice.Span
	cache, archive isotool.File
	// at is the index of the span that was read last, and start is its offset in the blob. Reads
	// mostly go forward, so the search for a span resumes there.
	at    int
	start int64
}

func openSpans(ctx context.Context, from input, indexed *pack.Pack, blob splice.Blob) (*spanReader, error) {
	cache, err := indexed.OpenFor(blob)
	if err != nil {
		return nil, err
	}
	reader := &spanReader{spans: blob.Spans, cache: cache}
	if slices.ContainsFunc(blob.Spans, func(span splice.Span) bool { return !span.Cached }) {
		if reader.archive, err = from.open(ctx); err != nil {
			return nil, errors.Join(err, cache.Close())
		}
	}
	return reader, nil
}

func (r *spanReader) ReadAt(p []byte, off int64) (int, error) {
	n, err := r.eachPart(off, int64(len(p)), func(file isotool.File, offset, length int64) (int64, error) {
		n, err := io.ReadFull(io.NewSectionReader(file, offset, length), p[:length])
		p = p[n:]
		return int64(n), err
	})
	return int(n), err
}

func (r *spanReader) CopyRange(w io.Writer, off, n int64) (int64, error) {
	return r.eachPart(off, n, func(file isotool.File, offset, length int64) (int64, error) {
		return file.CopyRange(w, offset, length)
	})
}

// eachPart maps n bytes of the blob from off, which must lie within it, to parts of files.
func (r *spanReader) eachPart(off, n int64, use func(file isotool.File, offset, length int64) (int64, error)) (done int64, err error) {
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

func (r *spanReader) Close() error {
	if r.archive == nil {
		return r.cache.Close()
	}
	return errors.Join(r.cache.Close(), r.archive.Close())
}
