package isotool

import (
	"context"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

// medium holds an image's bytes: a file, a device or a URL.
type medium interface {
	newCursor(ctx context.Context) (cursor, error)
	// version differs whenever the medium's bytes may have changed.
	version() string
	probe(ctx context.Context) error
	close() error
}

// image is the tree of an ISO.
type image struct {
	medium
	volume    *iso.Volume
	size      int64
	validator string
	// sum is the last result of SHA512. A file that was rewritten must match it to be served.
	sum atomic.Pointer[Sum]
}

func (im *image) lookup(name string) (*iso.Node, error) {
	node := im.volume.Root
	if name == "." {
		return node, nil
	}
	for element := range strings.SplitSeq(name, "/") {
		if node = node.Child(element); node == nil {
			return nil, fs.ErrNotExist
		}
	}
	return node, nil
}

func (im *image) lstat(name string) (fs.FileInfo, error) {
	node, err := im.lookup(name)
	if err != nil {
		return nil, err
	}
	return node, nil
}

func (im *image) readLink(name string) (string, error) {
	node, err := im.lookup(name)
	if err != nil {
		return "", err
	}
	return node.Target, nil
}

func (im *image) readDir(name string) ([]fs.DirEntry, error) {
	node, err := im.lookup(name)
	if err != nil {
		return nil, err
	}
	entries := make([]fs.DirEntry, len(node.Children))
	for i, child := range node.Children {
		entries[i] = fs.FileInfoToDirEntry(child)
	}
	return entries, nil
}

func (im *image) extents(name string) ([]Extent, error) {
	node, err := im.lookup(name)
	if err != nil {
		return nil, err
	}
	if node.IsDir() {
		return nil, errIsDirectory
	}
	return slices.Clone(node.Extents), nil
}

func (im *image) stamp(name string) (string, error) {
	return stampOf("%x %d %q %q", im.volume.Fingerprint, im.size, im.version(), name), nil
}

func (im *image) open(ctx context.Context, name string) (*file, error) {
	node, err := im.lookup(name)
	if err != nil {
		return nil, err
	}
	c, err := im.newCursor(ctx)
	if err != nil {
		return nil, err
	}
	return &file{ctx: ctx, info: node, extents: node.Extents, cursor: c}, nil
}

func (im *image) openWhole(ctx context.Context, location string) (File, error) {
	c, err := im.newCursor(ctx)
	if err != nil {
		return nil, err
	}
	info := wholeInfo{path.Base(filepath.ToSlash(location)), im.size, im.volume.Root.ModTime()}
	return &file{ctx: ctx, info: info, extents: []Extent{{Length: im.size}}, cursor: c}, nil
}

// wholeInfo describes the image itself.
type wholeInfo struct {
	name    string
	size    int64
	modTime time.Time
}

func (w wholeInfo) Name() string       { return w.name }
func (w wholeInfo) Size() int64        { return w.size }
func (w wholeInfo) Mode() fs.FileMode  { return 0o444 }
func (w wholeInfo) ModTime() time.Time { return w.modTime }
func (w wholeInfo) IsDir() bool        { return false }
func (w wholeInfo) Sys() any           { return nil }
