package localfile

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
)

// Handle is an open file or block device. It is closed when its last reference is released.
type Handle struct {
	Path string
	File *os.File
	// Info and Size describe the file as it was when it was opened.
	Info fs.FileInfo
	Size int64
	// OnFault, if not nil, is told of each failed read.
	OnFault func(offset int64, err error)

	refs atomic.Int64
}

// OpenHandle opens a regular file or a device. The caller owns the one reference.
func OpenHandle(path string) (*Handle, error) {
	// Opening a named pipe would block.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && info.Mode()&fs.ModeDevice == 0 {
		return nil, &fs.PathError{Op: "open", Path: path, Err: readerr.ErrNotRegular}
	}
	fd, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return NewHandle(path, fd)
}

// NewHandle takes ownership of fd, which was opened from path.
func NewHandle(path string, fd *os.File) (*Handle, error) {
	h := &Handle{Path: path, File: fd}
	var err error
	if h.Info, err = fd.Stat(); err == nil {
		if h.Size = h.Info.Size(); h.IsDevice() {
			h.Size, err = fd.Seek(0, io.SeekEnd)
		}
	}
	if err != nil {
		return nil, errors.Join(err, fd.Close())
	}
	h.refs.Store(1)
	return h, nil
}

// IsDevice reports whether the handle is a block device.
func (h *Handle) IsDevice() bool { return h.Info.Mode()&fs.ModeDevice != 0 }

// Retain adds a reference. It returns false if the handle is already closed.
func (h *Handle) Retain() bool {
	for n := h.refs.Load(); n > 0; n = h.refs.Load() {
		if h.refs.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// Release drops a reference, and closes the file with the last one.
func (h *Handle) Release() error {
	if h.refs.Add(-1) == 0 {
		return h.File.Close()
	}
	return nil
}

// CheckUnchanged fails if the open file has been written to. Writes to a device cannot be detected.
func (h *Handle) CheckUnchanged() error {
	now, err := h.File.Stat()
	switch {
	case err != nil:
		return readerr.Failed(h.Path, err)
	case h.IsDevice():
		return nil
	case now.Size() != h.Size:
		return readerr.Changed(h.Path, "it had %d bytes and now has %d", h.Size, now.Size())
	case !now.ModTime().Equal(h.Info.ModTime()):
		return readerr.Changed(h.Path, "it was written to")
	}
	return nil
}

// StillAtPath reports whether the path leads to the open file.
func (h *Handle) StillAtPath() bool {
	now, err := os.Stat(h.Path)
	return err == nil && os.SameFile(now, h.Info)
}

// ReadFull fills p, and fails if the bytes may not be those the file was opened with.
func (h *Handle) ReadFull(p []byte, off int64) error {
	n, err := h.File.ReadAt(p, off)
	if errors.Is(err, io.EOF) {
		err = readerr.Changed(h.Path, "it had %d bytes and now ends before %d", h.Size, off+int64(len(p)))
	} else if err == nil {
		err = h.CheckUnchanged()
	}
	return h.ReportFault(off+int64(n), err)
}

// ReportFault turns err into a read error and passes it to OnFault. It returns nil for nil.
func (h *Handle) ReportFault(offset int64, err error) error {
	if err == nil {
		return nil
	}
	err = readerr.Failed(h.Path, err)
	if h.OnFault != nil {
		h.OnFault(offset, err)
	}
	return err
}

// WholeFile returns a File over all the handle's bytes, which takes over one reference.
func (h *Handle) WholeFile(ctx context.Context) *rangefile.File {
	return rangefile.New(ctx, h.Info, h.Cursor(), rangefile.Run{Length: h.Size})
}
