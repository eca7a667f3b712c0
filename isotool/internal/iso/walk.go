package iso

import (
	"hash"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// walker holds the state of one walk.
type walker struct {
	image     io.ReaderAt
	size      int64
	hash      hash.Hash
	rockRidge bool
	// skip is the number of bytes before Rock Ridge's in each system use area.
	skip      int
	visited   map[int64]bool
	entries   int
	bytesRead int64
}

func (w *walker) read(offset, length int64) ([]byte, error) {
	if err := w.contains(Extent{offset, length}); err != nil {
		return nil, err
	}
	if w.bytesRead += length; w.bytesRead > MaxMetadata {
		return nil, unsupported("its directories take more than %d MiB", MaxMetadata>>20)
	}
	data := make([]byte, length)
	if _, err := io.ReadFull(io.NewSectionReader(w.image, offset, length), data); err != nil {
		return nil, err
	}
	w.hash.Write(data)
	return data, nil
}

func (w *walker) contains(e Extent) error {
	if end := e.Offset + e.Length; end > w.size {
		return truncated(w.size, end)
	}
	return nil
}

// selfRecord reads the "." record that starts the directory at offset.
func (w *walker) selfRecord(offset int64) (record, error) {
	sector, err := w.read(offset, SectorSize)
	if err != nil {
		return record{}, err
	}
	return parseRecord(sector)
}

func (w *walker) walkRoot(root record) (*Node, error) {
	node := &Node{name: ".", mode: fs.ModeDir | 0o755, modTime: root.modTime}
	return node, w.walkDirectory(node, "/", root.extent(), 0)
}

func (w *walker) walkDirectory(dir *Node, dirPath string, at Extent, depth int) error {
	if depth > MaxDepth {
		return unsupported("its directories are more than %d levels deep", MaxDepth)
	}
	if w.visited[at.Offset] {
		return damaged("directory %q is linked twice", dirPath)
	}
	w.visited[at.Offset] = true
	data, err := w.read(at.Offset, at.Length)
	if err != nil {
		return err
	}
	records := recordReader{data: data}
	for records.more() {
		child, err := w.readEntry(&records, dirPath, depth)
		if err != nil {
			return err
		}
		if child != nil {
			dir.Children = append(dir.Children, child)
		}
	}
	slices.SortFunc(dir.Children, func(a, b *Node) int { return strings.Compare(a.name, b.name) })
	for i := 1; i < len(dir.Children); i++ {
		if name := dir.Children[i].name; name == dir.Children[i-1].name {
			return damaged("directory %q has two entries named %q", dirPath, name)
		}
	}
	return nil
}

// readEntry consumes the records of one entry. It returns nil for those that are not listed.
func (w *walker) readEntry(records *recordReader, dirPath string, depth int) (*Node, error) {
	r, err := records.next()
	if err != nil || r.isSelfOrParent() || r.has(flagAssociated) {
		return nil, err
	}
	if w.entries++; w.entries > MaxEntries {
		return nil, unsupported("it has more than %d entries", MaxEntries)
	}
	node, attrs, err := w.describe(r)
	if err != nil || attrs.relocated {
		return nil, err
	}
	if !validName(node.name) {
		return nil, damaged("directory %q has an entry named %.80q", dirPath, node.name)
	}
	name := path.Join(dirPath, node.name)
	if attrs.child != 0 {
		if r, err = w.selfRecord(attrs.child); err != nil {
			return nil, err
		}
	}
	switch {
	case r.has(flagDirectory):
		node.mode = fs.ModeDir | node.mode.Perm()
		return node, w.walkDirectory(node, name, r.extent(), depth+1)
	case node.mode&fs.ModeSymlink != 0:
		// Some writers garble a long target. Such a link is listed as a special file, which nothing
		// follows or opens, and the rest of the image stays readable.
		if attrs.targetCut || len(attrs.target) == 0 || len(attrs.target) > maxTargetLength {
			node.mode = fs.ModeIrregular | node.mode.Perm()
			return node, nil
		}
		node.Target, node.size = string(attrs.target), int64(len(attrs.target))
		return node, nil
	case attrs.encoded || r.FileUnitSize != 0:
		return nil, unsupported("%q is stored compressed, sparse or interleaved", name)
	}
	return node, w.readExtents(node, name, r, records)
}

// describe makes a node with the record's name, mode and time.
func (w *walker) describe(r record) (*Node, attributes, error) {
	node := &Node{mode: 0o644, modTime: r.modTime}
	if r.has(flagDirectory) {
		node.mode = 0o755
	}
	if !w.rockRidge {
		node.name = r.jolietName()
		return node, attributes{}, nil
	}
	attrs, err := w.readAttributes(r.SystemUse[min(w.skip, len(r.SystemUse)):])
	if node.name = string(attrs.name); node.name == "" {
		node.name = strings.TrimSuffix(strings.TrimSuffix(r.Identifier, ";1"), ".")
	}
	if attrs.hasMode {
		node.mode = attrs.mode
	}
	if !attrs.modTime.IsZero() {
		node.modTime = attrs.modTime
	}
	return node, attrs, err
}

// readExtents collects a file's extents. One of 4 GiB or more has several records.
func (w *walker) readExtents(node *Node, name string, r record, records *recordReader) error {
	for {
		// An empty file's location means nothing.
		if extent := r.extent(); extent.Length > 0 {
			if err := w.contains(extent); err != nil {
				return err
			}
			node.addExtent(extent)
		}
		if !r.has(flagMultiExtent) {
			return nil
		}
		if !records.more() {
			return damaged("%q lacks its last extent", name)
		}
		next, err := records.next()
		if err != nil {
			return err
		}
		if next.Identifier != r.Identifier {
			return damaged("%q lacks its last extent", name)
		}
		r = next
	}
}

func validName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= maxNameLength && !strings.ContainsAny(name, "/\x00")
}

// recordReader steps through a directory's records.
type recordReader struct {
	data []byte
	at   int
}

// more skips the zeros that fill a sector after its last record.
func (r *recordReader) more() bool {
	for r.at < len(r.data) && r.data[r.at] == 0 {
		r.at = (r.at/SectorSize + 1) * SectorSize
	}
	return r.at < len(r.data)
}

func (r *recordReader) next() (record, error) {
	data := r.data[r.at:]
	r.at += int(data[0])
	return parseRecord(data)
}
