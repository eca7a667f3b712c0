package iso

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"math/bits"
	"time"
)

// attributes is what Rock Ridge adds to a record.
type attributes struct {
	name    []byte
	mode    fs.FileMode
	hasMode bool
	modTime time.Time
	target  []byte
	// midComponent is set while the next part of target needs no slash before it.
	midComponent bool
	// targetCut marks a target that could not be read to its end.
	targetCut bool
	// child locates a directory that was moved away to keep the plain tree shallow.
	child int64
	// relocated marks such a directory's entry at its new place, where it is not listed.
	relocated bool
	// encoded marks content that is stored compressed (zisofs) or sparse.
	encoded bool
}

// minEntryData is the least data that each entry we decode must carry.
var minEntryData = map[string]int{"CE": 24, "CL": 8, "NM": 1, "PX": 8, "SL": 1, "TF": 1}

// detectRockRidge looks at the root's own record for the sharing protocol's mark and for
// POSIX attributes. It ignores the extension's name, since writers use three different ones.
func (w *walker) detectRockRidge(root record) (bool, error) {
	self, err := w.selfRecord(root.extent().Offset)
	if err != nil {
		return false, err
	}
	area := self.SystemUse
	if len(area) < 7 || !bytes.HasPrefix(area, []byte("SP\x07\x01\xbe\xef")) {
		return false, nil
	}
	w.skip = int(area[6])
	attrs, err := w.readAttributes(area)
	return attrs.hasMode, err
}

// readAttributes decodes a system use area and the areas that continue it.
func (w *walker) readAttributes(area []byte) (attributes, error) {
	attrs := attributes{midComponent: true}
	for range maxContinuations {
		next, err := attrs.addArea(area)
		if err != nil || next.Length == 0 {
			return attrs, err
		}
		if next.Length > SectorSize {
			return attrs, damaged("a Rock Ridge continuation claims %d bytes", next.Length)
		}
		if area, err = w.read(next.Offset, next.Length); err != nil {
			return attrs, err
		}
	}
	return attrs, damaged("a record has more than %d Rock Ridge continuations", maxContinuations)
}

// addArea applies the entries of one area, and returns the next area if there is one.
func (a *attributes) addArea(area []byte) (next Extent, err error) {
	for len(area) >= 4 && area[0] != 0 {
		tag, length := string(area[:2]), int(area[2])
		if length < 4+minEntryData[tag] || length > len(area) {
			return next, damaged("Rock Ridge entry %q claims %d bytes", tag, length)
		}
		data := area[4:length]
		area = area[length:]
		switch tag {
		case "ST":
			return next, nil
		case "CE":
			next = Extent{Offset: number(data)*SectorSize + number(data[8:]), Length: number(data[16:])}
		case "NM":
			a.name = append(a.name, data[1:]...)
		case "PX":
			a.mode, a.hasMode = posixMode(number(data)), true
		case "TF":
			a.setTime(data[0], data[1:])
		case "SL":
			a.addTarget(data[1:])
		case "CL":
			a.child = number(data) * SectorSize
		case "RE":
			a.relocated = true
		case "ZF", "Z2", "SF":
			a.encoded = true
		}
	}
	return next, nil
}

// addTarget appends the components of one SL entry to the link's target.
func (a *attributes) addTarget(components []byte) {
	const continues, current, parent, root = 1, 2, 4, 8
	for len(components) > 0 {
		if len(components) < 2 || 2+int(components[1]) > len(components) {
			a.targetCut = true
			return
		}
		flags, text := components[0], components[2:2+int(components[1])]
		components = components[2+len(text):]
		if !a.midComponent {
			a.target = append(a.target, '/')
		}
		switch {
		case flags&root != 0:
			text = []byte("/")
		case flags&parent != 0:
			text = []byte("..")
		case flags&current != 0:
			text = []byte(".")
		}
		a.target = append(a.target, text...)
		a.midComponent = flags&(continues|root) != 0
	}
}

// setTime takes the modification time from a TF entry. It ignores the rare long form, which
// leaves the record's own time in use.
func (a *attributes) setTime(flags byte, stamps []byte) {
	const created, modified, longForm, stampLength = 1, 2, 0x80, 7
	start := bits.OnesCount8(flags&created) * stampLength
	if flags&modified != 0 && flags&longForm == 0 && len(stamps) >= start+stampLength {
		a.modTime = shortTime(stamps[start:])
	}
}

// number decodes the little-endian half of a number stored in both byte orders.
func number(data []byte) int64 { return int64(binary.LittleEndian.Uint32(data)) }

func posixMode(mode int64) fs.FileMode {
	perm := fs.FileMode(mode) & fs.ModePerm
	switch mode & 0o170000 {
	case 0, 0o100000, 0o040000: // the record's own flag tells files from directories
		return perm
	case 0o120000:
		return perm | fs.ModeSymlink
	}
	return perm | fs.ModeIrregular
}
