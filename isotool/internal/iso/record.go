package iso

import (
	"encoding/binary"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/kdomanski/iso9660"
)

const (
	flagDirectory   = 0x02
	flagAssociated  = 0x04
	flagMultiExtent = 0x80

	recordHeaderLength = 33
	// The library computes the end of a name as a byte, which overflows for a longer name.
	maxIdentifierLength = 221
)

// record is one directory record.
type record struct {
	iso9660.DirectoryEntry
	modTime time.Time
}

// parseRecord decodes the record at the start of data, after checking the lengths that the
// library uses unchecked.
func parseRecord(data []byte) (record, error) {
	length := int(data[0])
	if length <= recordHeaderLength || length > len(data) {
		return record{}, damaged("a directory record claims %d bytes", length)
	}
	nameLength := int(data[32])
	padded := nameLength + (nameLength+1)%2
	if nameLength == 0 || nameLength > maxIdentifierLength || recordHeaderLength+padded > length {
		return record{}, damaged("a directory record of %d bytes claims a name of %d", length, nameLength)
	}
	r := record{modTime: shortTime(data[18:25])}
	if err := r.UnmarshalBinary(data[:length]); err != nil {
		return record{}, damaged("directory record: %v", err)
	}
	return r, nil
}

func (r record) extent() Extent {
	start := sectorOffset(r.ExtentLocation) + int64(r.ExtendedAtributeRecordLength)*SectorSize
	return Extent{Offset: start, Length: int64(r.ExtentLength)}
}

func (r record) has(flag byte) bool { return r.FileFlags&flag != 0 }

func (r record) isSelfOrParent() bool { return r.Identifier == "\x00" || r.Identifier == "\x01" }

// jolietName decodes the identifier as UTF-16 and drops the ";1" version.
func (r record) jolietName() string {
	raw := []byte(r.Identifier)
	units := make([]uint16, len(raw)/2)
	for i := range units {
		units[i] = binary.BigEndian.Uint16(raw[2*i:])
	}
	return strings.TrimSuffix(string(utf16.Decode(units)), ";1")
}

// sectorOffset converts a sector number, which the library wrongly holds as signed.
func sectorOffset(sector int32) int64 { return int64(uint32(sector)) * SectorSize }

// shortTime decodes a 7-byte time. The library misreads the negative offsets of western time zones.
func shortTime(b []byte) time.Time {
	local := time.Date(1900+int(b[0]), time.Month(b[1]), int(b[2]), int(b[3]), int(b[4]), int(b[5]), 0, time.UTC)
	return local.Add(-time.Duration(int8(b[6])) * 15 * time.Minute)
}
