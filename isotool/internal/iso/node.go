package iso

import (
	"io/fs"
	"slices"
	"strings"
	"time"
)

// Extent is a run of a file's bytes within the image.
type Extent struct {
	Offset int64 `json:"offset"`
	Length int64 `json:"length"`
}

// Node is a file, directory or link. It is an fs.FileInfo, and never changes after Read.
type Node struct {
	// Extents holds a regular file's bytes in order; adjacent ones are joined.
	Extents []Extent
	// Target is where a symbolic link points.
	Target string
	// Children holds a directory's entries, sorted by name.
	Children []*Node

	name    string
	size    int64
	mode    fs.FileMode
	modTime time.Time
}

// Child returns the entry of that name, or nil.
func (n *Node) Child(name string) *Node {
	i, found := slices.BinarySearchFunc(n.Children, name, func(child *Node, name string) int {
		return strings.Compare(child.name, name)
	})
	if !found {
		return nil
	}
	return n.Children[i]
}

func (n *Node) addExtent(e Extent) {
	n.size += e.Length
	if last := len(n.Extents) - 1; last >= 0 && n.Extents[last].Offset+n.Extents[last].Length == e.Offset {
		n.Extents[last].Length += e.Length
		return
	}
	n.Extents = append(n.Extents, e)
}

// Name implements fs.FileInfo.
func (n *Node) Name() string { return n.name }

// Size implements fs.FileInfo.
func (n *Node) Size() int64 { return n.size }

// Mode implements fs.FileInfo.
func (n *Node) Mode() fs.FileMode { return n.mode }

// ModTime implements fs.FileInfo.
func (n *Node) ModTime() time.Time { return n.modTime }

// IsDir implements fs.FileInfo.
func (n *Node) IsDir() bool { return n.mode.IsDir() }

// Sys implements fs.FileInfo.
func (n *Node) Sys() any { return nil }
