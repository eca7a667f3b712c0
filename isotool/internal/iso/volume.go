// Package iso walks an ISO 9660 image once into an immutable tree of names and extents.
//
// kdomanski/iso9660 decodes single records here. Its own tree is not used: it returns
// wrong names in directories of more than one sector, and it trusts every length it reads.
package iso

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/kdomanski/iso9660"
)

// Limits on an image. A Harvester ISO has about 100 entries, 5 levels deep.
const (
	MaxDepth   = 64
	MaxEntries = 200_000
	// MaxMetadata bounds the directory records and Rock Ridge areas read, in bytes.
	MaxMetadata = 64 << 20

	maxDescriptors   = 64
	maxContinuations = 32
	maxNameLength    = 1024
	maxTargetLength  = 4096
)

const (
	// SectorSize is the only logical block size in use.
	SectorSize = 2048
	// PrimaryOffset is where the volume descriptors start.
	PrimaryOffset = 16 * SectorSize
	// HeadSize is the length of an image up to the end of its primary volume descriptor.
	HeadSize = PrimaryOffset + SectorSize

	// FileRounding is the multiple to which xorriso rounds an image file's length.
	FileRounding = 64 << 10

	typePrimary       = 1
	typeSupplementary = 2
	typeTerminator    = 255

	rootRecordOffset = 156
	rootRecordLength = 34
)

// The ways in which an image is refused.
var (
	ErrNotISO      = errors.New("not an ISO image")
	ErrTruncated   = errors.New("the ISO is truncated")
	ErrDamaged     = errors.New("the ISO is damaged")
	ErrUnsupported = errors.New("unsupported ISO")
)

// Volume is a walked image.
type Volume struct {
	// Size is the length that the image declares. The medium may be longer.
	Size int64
	Root *Node
	// Primary is the primary volume descriptor as stored.
	Primary []byte
	// Fingerprint hashes the descriptors and every directory record, but no file's content.
	Fingerprint [sha256.Size]byte
}

// RoundedSize is the length of the file in which xorriso writes a volume of that size.
func RoundedSize(volumeSize int64) int64 {
	return (volumeSize + FileRounding - 1) / FileRounding * FileRounding
}

// Read walks the image in r, which holds size bytes. Errors of r are returned as they are.
func Read(r io.ReaderAt, size int64) (*Volume, error) {
	head := make([]byte, min(size, HeadSize))
	if _, err := io.ReadFull(io.NewSectionReader(r, 0, size), head); err != nil {
		return nil, err
	}
	volume, err := ParseHead(head)
	if err != nil {
		return nil, err
	}
	if size < volume.Size {
		return nil, truncated(size, volume.Size)
	}
	w := &walker{image: r, size: size, hash: sha256.New(), visited: map[int64]bool{}}
	root, err := w.chooseTree()
	if err != nil {
		return nil, err
	}
	if volume.Root, err = w.walkRoot(root); err != nil {
		return nil, err
	}
	w.hash.Sum(volume.Fingerprint[:0])
	return volume, nil
}

// ParseHead decodes the primary descriptor from the first HeadSize bytes of
// an image, or from all of a shorter file. The Volume has no tree.
func ParseHead(head []byte) (*Volume, error) {
	if len(head) < HeadSize || !isDescriptor(head[PrimaryOffset:]) {
		detail, advice := describe(head)
		return nil, &refusal{ErrNotISO, detail, advice}
	}
	sector := head[PrimaryOffset:HeadSize]
	if sector[0] != typePrimary {
		return nil, damaged("sector 16 is not the primary volume descriptor")
	}
	if _, err := rootRecord(sector); err != nil {
		return nil, err
	}
	var primary iso9660.PrimaryVolumeDescriptorBody
	if err := primary.UnmarshalBinary(sector); err != nil {
		return nil, damaged("primary volume descriptor: %v", err)
	}
	if primary.LogicalBlockSize != SectorSize {
		return nil, unsupported("its blocks have %d bytes, not %d", primary.LogicalBlockSize, SectorSize)
	}
	size := sectorOffset(primary.VolumeSpaceSize)
	if size <= PrimaryOffset {
		return nil, damaged("it declares a size of %d bytes", size)
	}
	return &Volume{Size: size, Primary: sector}, nil
}

// chooseTree returns the root of the tree that has the full file names: Rock Ridge, else Joliet.
func (w *walker) chooseTree() (record, error) {
	var joliet []byte
	for i := range int64(maxDescriptors) {
		sector, err := w.read(PrimaryOffset+i*SectorSize, SectorSize)
		if err != nil {
			return record{}, err
		}
		if !isDescriptor(sector) || sector[0] == typeTerminator {
			break
		}
		if i == 0 {
			root, err := rootRecord(sector)
			if err != nil {
				return record{}, err
			}
			if w.rockRidge, err = w.detectRockRidge(root); err != nil || w.rockRidge {
				return root, err
			}
		}
		if isJoliet(sector) {
			joliet = sector
		}
	}
	if joliet == nil {
		return record{}, unsupported("it has neither Rock Ridge nor Joliet names, so its file names are lost")
	}
	return rootRecord(joliet)
}

func rootRecord(descriptor []byte) (record, error) {
	return parseRecord(descriptor[rootRecordOffset : rootRecordOffset+rootRecordLength])
}

// HasSignature reports whether r has a volume descriptor's signature where an image has its first.
func HasSignature(r io.ReaderAt) bool {
	start := make([]byte, 6)
	_, err := r.ReadAt(start, PrimaryOffset)
	return err == nil && isDescriptor(start)
}

func isDescriptor(sector []byte) bool { return string(sector[1:6]) == "CD001" }

func isJoliet(sector []byte) bool {
	escape := string(sector[88:91])
	return sector[0] == typeSupplementary && (escape == "%/@" || escape == "%/C" || escape == "%/E")
}

// describe says what a file that is not an ISO looks like, and what to do about it.
func describe(head []byte) (detail, advice string) {
	kind := http.DetectContentType(head)
	switch {
	case len(head) == 0:
		return "it is empty", "download it again"
	case strings.HasPrefix(kind, "text/html"), strings.HasPrefix(kind, "text/xml"):
		return "it is a web page (HTML or XML), perhaps a login or error page", "check the URL and credentials, and download it again"
	case strings.HasPrefix(kind, "text/"):
		return "it is a text file", "give the ISO itself"
	case kind == "application/x-gzip", kind == "application/zip", bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")):
		return "it is a compressed archive", "unpack it or give the ISO itself"
	case len(head) < HeadSize:
		return fmt.Sprintf("it has only %d bytes", len(head)), "download it again"
	}
	return "it has no ISO 9660 volume descriptor", "check that it is the right file"
}
