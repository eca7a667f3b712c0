package splice

import "math/bits"

// bitsAt returns n bits of little-endian data, at most 32. Bits outside the data are zero.
func bitsAt(data []byte, position, n int) int {
	var word uint64
	for i := (position + n - 1) >> 3; i >= position>>3; i-- {
		word <<= 8
		if i >= 0 && i < len(data) {
			word |= uint64(data[i])
		}
	}
	return int(word >> (position & 7) & (1<<n - 1))
}

// forwardBits reads headers and table descriptions.
type forwardBits struct {
	data     []byte
	position int
}

func (b *forwardBits) read(n int) int {
	b.position += n
	return bitsAt(b.data, b.position-n, n)
}

func (b *forwardBits) overread() bool { return b.position > 8*len(b.data) }

func (b *forwardBits) rest() []byte { return b.data[min(b.position/8, len(b.data)):] }

// backwardBits reads sequences, which start below the highest set bit of the last byte.
type backwardBits struct {
	data     []byte
	position int
}

func newBackwardBits(data []byte) backwardBits {
	return backwardBits{data, 8*(len(data)-1) + bits.Len8(data[len(data)-1]) - 1}
}

func (b *backwardBits) read(n int) int {
	b.position -= n
	return bitsAt(b.data, b.position, n)
}

func (b *backwardBits) overread() bool { return b.position < 0 }
