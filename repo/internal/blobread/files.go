package blobread

import (
	"errors"
	"fmt"
	"io"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/pack"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

// files maps a blob's offsets onto the cache and the archive. It checks nothing.
type files struct {
	spans []splice.Span
	cache isotool.File
	// archive is nil if the cache holds the whole blob.
	archive isotool.File
	// at is the index of the span that was read last, and start is its offset in the blob. Reads
	// mostly go forward, so the search for a span resumes there.
	at    int
	start int64
}

func (f *files) read(p []byte, off int64) error {
	_, err := f.eachPart(off, int64(len(p)), func(file isotool.File, offset, length int64) (int64, error) {
		n, err := io.ReadFull(io.NewSectionReader(file, offset, length), p[:length])
		p = p[n:]
		return int64(n), err
	})
	return err
}

// send writes n bytes from off to w, with sendfile where it can.
func (f *files) send(w io.Writer, off, n int64) (int64, error) {
	return f.eachPart(off, n, func(file isotool.File, offset, length int64) (int64, error) {
		return file.CopyRange(w, offset, length)
	})
}

// eachPart maps n bytes of the blob from off, which must lie within it, to parts of files. A
// failed read of the cache is pack.ErrDamaged.
func (f *files) eachPart(off, n int64, use func(file isotool.File, offset, length int64) (int64, error)) (done int64, err error) {
	if off < f.start {
		f.at, f.start = 0, 0
	}
	for done < n && err == nil {
		span, within := f.spans[f.at], off+done-f.start
		if within >= span.Length {
			f.at, f.start = f.at+1, f.start+span.Length
			continue
		}
		file := f.archive
		if span.Cached {
			file = f.cache
		}
		var used int64
		used, err = use(file, span.Offset+within, min(span.Length-within, n-done))
		done += used
		if span.Cached && errors.Is(err, isotool.ErrRead) {
			err = fmt.Errorf("%w: %w", pack.ErrDamaged, err)
		}
	}
	return done, err
}

// firstCached returns the offset of the first byte at or after from that lies in the cache, or the
// blob's size if there is none.
func (f *files) firstCached(from int64) (offset int64) {
	for _, span := range f.spans {
		if span.Cached && offset+span.Length > from {
			return max(offset, from)
		}
		offset += span.Length
	}
	return offset
}

// revisions are known for local files only.
func (f *files) revisions() (revisions pack.Revisions, known bool) {
	if revisions.Cache, known = rangefile.RevisionOf(f.cache); known && f.archive != nil {
		revisions.Archive, known = rangefile.RevisionOf(f.archive)
	}
	return revisions, known
}

func (f *files) close() error {
	if f.archive == nil {
		return f.cache.Close()
	}
	return errors.Join(f.cache.Close(), f.archive.Close())
}
