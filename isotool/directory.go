package isotool

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
)

// directory is the tree of an unpacked or mounted ISO.
//
// It opens the directory anew for each operation. So it never keeps a mount busy, and it works
// again as soon as a lost mount is back.
type directory struct {
	path   string
	health *health
	// landmarks are the top-level names at Open. With all of them gone, the directory has been
	// unmounted or emptied, and a missing file is a fault, not an answer.
	landmarks []fs.DirEntry
	fault     atomic.Pointer[fileFault]
}

// fileFault locates a failed read that no probe has repeated yet.
type fileFault struct {
	name   string
	offset int64
}

func openDirectory(path string, health *health) (tree, error) {
	landmarks, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	return &directory{path: path, health: health, landmarks: landmarks}, nil
}

// inRoot runs do confined to the directory, and sorts its failure into missing or unreadable.
func inRoot[T any](d *directory, name string, do func(*os.Root) (T, error)) (result T, err error) {
	if strings.ContainsRune(name, 0) || filepath.Separator != '/' && strings.ContainsAny(name, `\:`) {
		return result, fs.ErrNotExist
	}
	root, err := os.OpenRoot(d.path)
	if err == nil {
		defer root.Close()
		if result, err = do(root); err == nil {
			return result, nil
		}
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG) {
		if err = d.present(); err == nil {
			return result, fs.ErrNotExist
		}
	}
	err = readFailed(d.path, err)
	// One root-only file, as some Harvester ISOs have, does not make the source unhealthy.
	if !errors.Is(err, fs.ErrPermission) {
		d.health.failed(err)
	}
	return result, err
}

func (d *directory) present() error {
	_, err := os.Stat(d.path)
	if err != nil {
		return readFailed(d.path, err)
	}
	for _, landmark := range d.landmarks {
		if _, err = os.Lstat(filepath.Join(d.path, landmark.Name())); err == nil {
			break
		}
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return changed(d.path, "its files are gone; mount or unpack the ISO there again")
	case err != nil:
		return readFailed(d.path, err)
	}
	return nil
}

func (d *directory) lstat(name string) (fs.FileInfo, error) {
	return inRoot(d, name, func(root *os.Root) (fs.FileInfo, error) { return root.Lstat(name) })
}

func (d *directory) readLink(name string) (string, error) {
	target, err := inRoot(d, name, func(root *os.Root) (string, error) { return root.Readlink(name) })
	return filepath.ToSlash(target), err
}

func (d *directory) readDir(name string) ([]fs.DirEntry, error) {
	return inRoot(d, name, func(root *os.Root) ([]fs.DirEntry, error) { return fs.ReadDir(root.FS(), name) })
}

func (d *directory) stamp(name string) (string, error) {
	info, err := d.lstat(name)
	if err != nil {
		return "", err
	}
	return fileStamp(info), nil
}

func (d *directory) open(ctx context.Context, name string) (*file, error) {
	return inRoot(d, name, func(root *os.Root) (*file, error) {
		fd, err := root.Open(name)
		if err != nil {
			return nil, err
		}
		h, err := holdOpen(filepath.Join(d.path, name), fd)
		if err != nil {
			return nil, err
		}
		h.onFault = func(offset int64, err error) {
			d.fault.Store(&fileFault{name, offset})
			d.health.failed(err)
		}
		return h.wholeFile(ctx), nil
	})
}

func (d *directory) probe(context.Context) error {
	if err := d.present(); err != nil {
		return err
	}
	fault := d.fault.Load()
	if fault == nil {
		return nil
	}
	fd, err := os.OpenInRoot(d.path, fault.name)
	if err == nil {
		defer fd.Close()
		_, err = fd.ReadAt(make([]byte, 1), fault.offset)
	}
	// A directory's files may come and go; only storage that fails keeps it unhealthy.
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
		return readFailed(filepath.Join(d.path, fault.name), err)
	}
	d.fault.CompareAndSwap(fault, nil)
	return nil
}

func (d *directory) close() error { return nil }
