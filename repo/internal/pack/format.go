// Package pack is the index cache. Each archive has one file, a pack, which holds the
// bytes of blobs that cannot be served out of the archive, and then an index.
// docs/cache.md gives the format.
package pack

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/catalog"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/splice"
)

const (
	// formatDir keeps the packs of different formats apart, so that releases can share a cache.
	formatDir = "v1"
	magic     = "URPACK01"
	// MaxIndexSize bounds the memory for an index. A real one takes about 1 KiB a layer.
	MaxIndexSize = 64 << 20
)

// ErrDamaged marks a pack that has to be built again.
var ErrDamaged = errors.New("the cached index is damaged")

// Origin says what a pack was built from.
type Origin struct {
	// Archive is the archive's file name, and Release its Harvester version, if it has one.
	Archive string `json:"archive"`
	Release string `json:"release,omitempty"`
	Size    int64  `json:"size"`
	// Stamp differs whenever the archive's bytes may have changed.
	Stamp string `json:"stamp"`
	// Changed is an extra's status change time, which tells it from a copy that has kept its dates.
	// It is 0 for an archive of a release, and in a pack of an earlier version.
	Changed int64 `json:"changed,omitempty"`
	// Extra marks an archive that is served with its artifacts.
	Extra bool `json:"-"`
}

// Index is the JSON document near the end of a pack.
type Index struct {
	Origin Origin `json:"origin"`
	catalog.Catalog

	dataSize int64
}

// trailer ends a pack, in little-endian order.
type trailer struct {
	IndexSize uint32
	IndexCRC  uint32
	Magic     [len(magic)]byte
}

func encodeIndex(index Index) ([]byte, error) {
	text, err := json.Marshal(index)
	if err != nil {
		return nil, err
	}
	if len(text) > MaxIndexSize {
		return nil, fmt.Errorf("its index takes %d bytes and the limit is %d", len(text), MaxIndexSize)
	}
	return binary.Append(text, binary.LittleEndian, trailer{uint32(len(text)), checksum(text), [len(magic)]byte([]byte(magic))})
}

func decodeIndex(file io.ReaderAt, size int64) (index Index, err error) {
	var end trailer
	indexEnd := size - int64(binary.Size(end))
	if indexEnd < 0 {
		return index, fmt.Errorf("%w: it is cut short", ErrDamaged)
	}
	if err := binary.Read(io.NewSectionReader(file, indexEnd, size), binary.LittleEndian, &end); err != nil {
		return index, err
	}
	dataSize := indexEnd - int64(end.IndexSize)
	if string(end.Magic[:]) != magic || dataSize < 0 || end.IndexSize > MaxIndexSize {
		return index, fmt.Errorf("%w: it is cut short or in another format", ErrDamaged)
	}
	text := make([]byte, end.IndexSize)
	if _, err := io.ReadFull(io.NewSectionReader(file, dataSize, size), text); err != nil {
		return index, err
	}
	if checksum(text) != end.IndexCRC || json.Unmarshal(text, &index) != nil || !index.consistent(dataSize) {
		return index, fmt.Errorf("%w: it was altered", ErrDamaged)
	}
	index.dataSize = dataSize
	return index, nil
}

// consistent reports whether every blob can be read as the index says.
func (i Index) consistent(dataSize int64) bool {
	for _, entry := range i.Blobs {
		if entry.DecodedFrom != "" {
			if source, ok := i.Blobs[entry.DecodedFrom]; !ok || source.DecodedFrom != "" || entry.Size < 0 {
				return false
			}
			continue
		}
		left := entry.Size
		for _, span := range entry.Spans {
			limit := i.Origin.Size
			if span.Cached {
				limit = dataSize
			}
			if span.Offset < 0 || span.Length <= 0 || span.Length > left || span.Length > limit || span.Offset > limit-span.Length {
				return false
			}
			left -= span.Length
		}
		if left != 0 {
			return false
		}
	}
	return true
}

func checksum(data []byte) uint32 {
	crc := splice.NewCRC()
	crc.Write(data)
	return crc.Sum32()
}
