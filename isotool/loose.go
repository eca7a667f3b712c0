package isotool

import (
	"context"
	"io/fs"
	"sync"
)

// Loose is one ordinary local file, held open. It keeps serving the same bytes when its path
// is deleted or replaced. Once its size or modification time changes, reads fail with
// ErrChanged. It is safe for concurrent use.
type Loose struct {
	held  *held
	close func() error
}

// OpenLoose opens the regular file at path.
func OpenLoose(path string) (*Loose, error) {
	h, err := hold(path)
	if err != nil {
		return nil, err
	}
	return &Loose{held: h, close: sync.OnceValue(h.release)}, nil
}

// Open returns a File for one request. It stays readable after the Loose is closed.
func (l *Loose) Open() (File, error) {
	if !l.held.retain() {
		return nil, readFailed(l.held.path, fs.ErrClosed)
	}
	return l.held.wholeFile(context.Background()), nil
}

// Size is the file's length when it was opened.
func (l *Loose) Size() int64 { return l.held.size }

// Stamp differs whenever the file's bytes may have changed between two OpenLoose calls.
func (l *Loose) Stamp() string { return fileStamp(l.held.info) }

// Check returns an ErrChanged once the open file has been written to.
func (l *Loose) Check() error { return l.held.unchanged() }

// Close releases the file once every File from Open is closed too.
func (l *Loose) Close() error { return l.close() }

// wholeFile hands one reference to a File over all of h.
func (h *held) wholeFile(ctx context.Context) *file {
	return &file{ctx: ctx, info: h.info, extents: []Extent{{Length: h.size}}, cursor: &heldCursor{held: h}}
}

func fileStamp(info fs.FileInfo) string {
	return stampOf("%q %d %d", info.Name(), info.Size(), info.ModTime().UnixNano())
}
