package tree

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/rangefile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/medium"
)

// Image is the Tree of an ISO.
type Image struct{ *medium.Image }

func (im *Image) lookup(name string) (*iso.Node, error) {
	node := im.Volume.Root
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

// Lstat implements Tree.
func (im *Image) Lstat(name string) (fs.FileInfo, error) {
	node, err := im.lookup(name)
	if err != nil {
		return nil, err
	}
	return node, nil
}

// ReadLink implements Tree.
func (im *Image) ReadLink(name string) (string, error) {
	node, err := im.lookup(name)
	if err != nil {
		return "", err
	}
	return node.Target, nil
}

// ReadDir implements Tree.
func (im *Image) ReadDir(name string) ([]fs.DirEntry, error) {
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

// Extents says where a file's bytes lie in the image.
func (im *Image) Extents(name string) ([]iso.Extent, error) {
	node, err := im.lookup(name)
	if err != nil {
		return nil, err
	}
	if node.IsDir() {
		return nil, ErrIsDirectory
	}
	return slices.Clone(node.Extents), nil
}

// Stamp implements Tree.
func (im *Image) Stamp(name string) (string, error) {
	return rangefile.Stamp(fmt.Sprintf("%x %d %q %q", im.Volume.Fingerprint, im.Size, im.Version(), name)), nil
}

// Open implements Tree.
func (im *Image) Open(ctx context.Context, name string) (*rangefile.File, error) {
	node, err := im.lookup(name)
	if err != nil {
		return nil, err
	}
	c, err := im.NewCursor(ctx)
	if err != nil {
		return nil, err
	}
	runs := make([]rangefile.Run, len(node.Extents))
	for i, extent := range node.Extents {
		runs[i] = rangefile.Run(extent)
	}
	return rangefile.New(ctx, node, c, runs...), nil
}

// OpenWhole opens the image itself, under the file name in location.
func (im *Image) OpenWhole(ctx context.Context, location string) (*rangefile.File, error) {
	c, err := im.NewCursor(ctx)
	if err != nil {
		return nil, err
	}
	info := wholeInfo{path.Base(filepath.ToSlash(location)), im.Size, im.Volume.Root.ModTime()}
	return rangefile.New(ctx, info, c, rangefile.Run{Length: im.Size}), nil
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
