package tree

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

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/localfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/readerr"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/health"
)

// directory is the tree of an unpacked or mounted ISO.
//
// It opens the directory again for each operation, so it never keeps a mount busy and works as
// soon as a lost mount is back.
type directory struct {
	path   string
	health *health.Monitor
	// topLevel holds the entries that were there at first. If all of them are gone, the directory
	// has been unmounted or emptied, and a missing file is reported as a read error.
	topLevel []fs.DirEntry
	fault    atomic.Pointer[fileFault]
}

// fileFault locates a failed read that no probe has repeated yet.
type fileFault struct {
	name   string
	offset int64
}

// OpenDirectory returns the Tree of a directory. It reports failed reads to monitor.
func OpenDirectory(path string, monitor *health.Monitor) (Tree, error) {
	topLevel, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	return &directory{path: path, health: monitor, topLevel: topLevel}, nil
}

// inRoot runs do confined to the directory, and returns a failure as fs.ErrNotExist or as a read error.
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
		if err = d.checkMounted(); err == nil {
			return result, fs.ErrNotExist
		}
	}
	err = readerr.Failed(d.path, err)
	// One root-only file, as some Harvester ISOs have, does not make the source unhealthy.
	if !errors.Is(err, fs.ErrPermission) {
		d.health.Failed(err)
	}
	return result, err
}

func (d *directory) checkMounted() error {
	_, err := os.Stat(d.path)
	if err != nil {
		return readerr.Failed(d.path, err)
	}
	for _, entry := range d.topLevel {
		if _, err = os.Lstat(filepath.Join(d.path, entry.Name())); err == nil {
			break
		}
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return readerr.Changed(d.path, "its files are gone; mount or unpack the ISO there again")
	case err != nil:
		return readerr.Failed(d.path, err)
	}
	return nil
}

func (d *directory) Lstat(name string) (fs.FileInfo, error) {
	return inRoot(d, name, func(root *os.Root) (fs.FileInfo, error) { return root.Lstat(name) })
}

func (d *directory) ReadLink(name string) (string, error) {
	target, err := inRoot(d, name, func(root *os.Root) (string, error) { return root.Readlink(name) })
	return filepath.ToSlash(target), err
}

func (d *directory) ReadDir(name string) ([]fs.DirEntry, error) {
	return inRoot(d, name, func(root *os.Root) ([]fs.DirEntry, error) { return fs.ReadDir(root.FS(), name) })
}

func (d *directory) Stamp(name string) (string, error) {
	info, err := d.Lstat(name)
	if err != nil {
		return "", err
	}
	return localfile.StampOf(info), nil
}

func (d *directory) Open(ctx context.Context, name string) (*rangefile.File, error) {
	return inRoot(d, name, func(root *os.Root) (*rangefile.File, error) {
		fd, err := root.Open(name)
		if err != nil {
			return nil, err
		}
		h, err := localfile.NewHandle(filepath.Join(d.path, name), fd)
		if err != nil {
			return nil, err
		}
		h.OnFault = func(offset int64, err error) {
			d.fault.Store(&fileFault{name, offset})
			d.health.Failed(err)
		}
		return h.WholeFile(ctx), nil
	})
}

func (d *directory) Probe(context.Context) error {
	if err := d.checkMounted(); err != nil {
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
		return readerr.Failed(filepath.Join(d.path, fault.name), err)
	}
	d.fault.CompareAndSwap(fault, nil)
	return nil
}

func (d *directory) Close() error { return nil }
