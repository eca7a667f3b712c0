package splice

import (
	"encoding/binary"
	"hash/crc32"
)

// SumSize is how many bytes of a blob one of its Sums covers. The cache's format depends on it.
const SumSize = 128 << 10

// Sums holds the CRC-32C of each SumSize bytes of a blob, little-endian. They let a reader check
// any part of a blob before it passes that part on, which the digest does not.
type Sums []byte

// Add returns the sums of a blob of size bytes that has grown by data.
func (s Sums) Add(size int64, data []byte) Sums {
	for len(data) > 0 {
		within := int(size % SumSize)
		if within == 0 {
			s = binary.LittleEndian.AppendUint32(s, 0)
		}
		last, n := s[len(s)-crc32.Size:], min(len(data), SumSize-within)
		binary.LittleEndian.PutUint32(last, crc32.Update(binary.LittleEndian.Uint32(last), castagnoli, data[:n]))
		size, data = size+int64(n), data[n:]
	}
	return s
}

// Cover reports whether there is a sum for every part of a blob of size bytes.
func (s Sums) Cover(size int64) bool { return int64(len(s)) == (size+SumSize-1)/SumSize*crc32.Size }

// Match reports whether chunk is the blob's content at offset, which is a multiple of SumSize.
func (s Sums) Match(offset int64, chunk []byte) bool {
	return binary.LittleEndian.Uint32(s[offset/SumSize*crc32.Size:]) == crc32.Checksum(chunk, castagnoli)
}
