package splice

import (
	"math/bits"
	"slices"
)

// This file builds FSE decoding tables, which the zstd library does not export: RFC 8878, section 4.1.

// codes holds, for each FSE table, the extra bits that follow each symbol, and the predefined
// table. Both are from RFC 8878, sections 3.1.1.3.2.1.1 and 3.1.1.3.2.2.
var codes = [3]struct {
	extraBits  []uint8
	predefined fseTable
}{
	literalLengths: {
		append(make([]uint8, 16), 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16),
		newFSETable(6, []int{4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, -1, -1, -1, -1}),
	},
	offsetCodes: {
		[]uint8{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30},
		newFSETable(5, slices.Concat([]int{1, 1, 1, 1, 1, 1, 2, 2, 2}, slices.Repeat([]int{1}, 15), slices.Repeat([]int{rare}, 5))),
	},
	matchLengths: {
		append(make([]uint8, 32), 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16),
		newFSETable(6, slices.Concat([]int{1, 4, 3, 2, 2, 2, 2, 2, 2}, slices.Repeat([]int{1}, 37), slices.Repeat([]int{rare}, 7))),
	},
}

const (
	minAccuracyLog = 5
	maxAccuracyLog = 9
	// rare is the count of a symbol whose probability is less than one state's worth.
	rare = -1
)

// fseState gives a symbol, and the next state as baseline plus so many bits of the stream.
type fseState struct {
	symbol, bits uint8
	baseline     uint16
}

type fseTable []fseState

func (t fseTable) accuracyLog() int { return bits.Len(uint(len(t))) - 1 }

// readFSETable reads a table's description, which ends on a byte's border.
func readFSETable(in *forwardBits, symbols int) (fseTable, bool) {
	accuracyLog := minAccuracyLog + in.read(4)
	if accuracyLog > maxAccuracyLog {
		return nil, false
	}
	var counts []int
	for left := 1 << accuracyLog; left > 0 && len(counts) <= symbols; {
		// The value is at most left+1. The smallest values take one bit fewer.
		width := bits.Len(uint(left + 1))
		short := 1<<width - 1 - (left + 1)
		value := in.read(width - 1)
		if value >= short && in.read(1) == 1 {
			value += 1<<(width-1) - short
		}
		count := value - 1
		counts = append(counts, count)
		left -= max(count, -count)
		for more := count == 0; more; {
			zeros := in.read(2)
			counts, more = append(counts, make([]int, zeros)...), zeros == 3
		}
	}
	in.position += -in.position & 7
	if len(counts) > symbols || in.overread() {
		return nil, false
	}
	return newFSETable(accuracyLog, counts), true
}

// newFSETable spreads the symbols over the states. The counts must add up to 1<<accuracyLog.
func newFSETable(accuracyLog int, counts []int) fseTable {
	size := 1 << accuracyLog
	table, next := make(fseTable, size), slices.Clone(counts)
	firstRare := size
	for symbol, count := range counts {
		if count == rare {
			firstRare--
			table[firstRare].symbol, next[symbol] = uint8(symbol), 1
		}
	}
	position := 0
	for symbol, count := range counts {
		for range count {
			table[position].symbol = uint8(symbol)
			for taken := true; taken; taken = position >= firstRare {
				position = (position + size/2 + size/8 + 3) % size
			}
		}
	}
	for i := range table {
		state := &table[i]
		rank := next[state.symbol]
		next[state.symbol]++
		state.bits = uint8(accuracyLog + 1 - bits.Len(uint(rank)))
		state.baseline = uint16(rank<<state.bits - size)
	}
	return table
}
