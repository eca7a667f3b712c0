package medium

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/localfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
)

// fileSet is the open files that hold an image, read as one: a file, a device, or the parts of a split ISO.
type fileSet struct {
	files []*localfile.Handle
	// ends holds the offset in the image at which each file ends.
	ends []int64
}

func (s *fileSet) add(h *localfile.Handle) {
	s.files, s.ends = append(s.files, h), append(s.ends, s.size()+h.Size)
}

func (s *fileSet) size() int64 {
	if len(s.ends) == 0 {
		return 0
	}
	return s.ends[len(s.ends)-1]
}

func (s *fileSet) paths() []string {
	paths := make([]string, len(s.files))
	for i, h := range s.files {
		paths[i] = h.Path
	}
	return paths
}

// onFault has each failed read reported with its offset in the image.
func (s *fileSet) onFault(report func(offset int64, err error)) {
	for i, h := range s.files {
		h.OnFault = func(offset int64, err error) { report(s.ends[i]-h.Size+offset, err) }
	}
}

// retain adds a reference to each file. The caller must know of one that is still held.
func (s *fileSet) retain() {
	for _, h := range s.files {
		h.Retain()
	}
}

func (s *fileSet) release() (err error) {
	for _, h := range s.files {
		err = errors.Join(err, h.Release())
	}
	return err
}

// changed returns the first file that was written to, and the error that says so.
func (s *fileSet) changed() (*localfile.Handle, error) {
	for _, h := range s.files {
		if err := h.CheckUnchanged(); err != nil {
			return h, err
		}
	}
	return nil, nil
}

// intact reports whether every file is unchanged and still has its name.
func (s *fileSet) intact() bool {
	return !slices.ContainsFunc(s.files, func(h *localfile.Handle) bool { return !h.StillAtPath() || h.CheckUnchanged() != nil })
}

func (s *fileSet) sameVersion(other *fileSet) bool {
	return slices.EqualFunc(s.files, other.files, func(a, b *localfile.Handle) bool {
		return os.SameFile(a.Info, b.Info) && a.Info.ModTime().Equal(b.Info.ModTime())
	})
}

// eachFile calls move for each file's share of the n bytes at off, and sums its results.
func (s *fileSet) eachFile(off, n int64, move func(file int, at, n int64) (int64, error)) (done int64, err error) {
	i, _ := slices.BinarySearch(s.ends, off+1)
	for ; done < n && err == nil; i++ {
		if i == len(s.files) {
			return done, io.ErrUnexpectedEOF
		}
		left := s.ends[i] - off - done
		var moved int64
		moved, err = move(i, s.files[i].Size-left, min(n-done, left))
		done += moved
	}
	return done, err
}

// readFull fills p, and fails if the bytes may not be those that the files were opened with.
func (s *fileSet) readFull(p []byte, off int64) error {
	_, err := s.eachFile(off, int64(len(p)), func(file int, at, n int64) (int64, error) {
		share := p[:n]
		p = p[n:]
		return n, s.files[file].ReadFull(share, at)
	})
	return err
}

// cursor takes over one reference to each file.
func (s *fileSet) cursor() rangefile.Cursor {
	if len(s.files) == 1 {
		return s.files[0].Cursor()
	}
	return &partsCursor{set: s}
}

// partsCursor reads across parts. It copies through the cursor of one part at a time, which
// keeps sendfile and costs a transfer one descriptor however many parts there are.
type partsCursor struct {
	set *fileSet

	mu      sync.Mutex
	current rangefile.Cursor
	part    int
}

func (c *partsCursor) ReadAt(_ context.Context, p []byte, off, _ int64) error {
	return c.set.readFull(p, off)
}

func (c *partsCursor) CopyTo(ctx context.Context, w io.Writer, off, n, _ int64) (int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.set.eachFile(off, n, func(part int, at, n int64) (int64, error) {
		h := c.set.files[part]
		if c.current == nil || c.part != part {
			c.closeCurrent()
			h.Retain()
			c.current, c.part = h.Cursor(), part
		}
		return c.current.CopyTo(ctx, w, at, n, h.Size)
	})
}

func (c *partsCursor) closeCurrent() {
	if c.current != nil {
		_ = c.current.Close() // The set still holds the file open.
		c.current = nil
	}
}

func (c *partsCursor) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeCurrent()
	return c.set.release()
}
