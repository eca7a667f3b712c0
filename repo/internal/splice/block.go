package splice

import "github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"

// This file reads the parts of a zstd block that say what it inherits: RFC 8878, section 3.1.1.3.

// The kinds of literals section.
const (
	literalsRaw = iota
	literalsRLE
	literalsWithTable
	literalsReusingTable
)

// The ways in which a block gives an FSE table.
const (
	modePredefined = iota
	modeRLE
	modeDescribed
	modeRepeat
)

// The FSE tables, in the order in which a block gives them.
const (
	literalLengths = iota
	offsetCodes
	matchLengths
)

func isCompressed(block []byte) bool {
	kind, _ := scan.BlockHeader(block)
	return kind == scan.BlockCompressed
}

// compressedBlock is a block whose headers have been read.
type compressedBlock struct {
	literals  int
	sequences int
	// tables and bitstream are set only if there are sequences.
	tables    [3]fseTable
	bitstream []byte
}

// parseBlock reads the content of a compressed block. A table that it repeats is taken from earlier.
func parseBlock(content []byte, earlier [3]fseTable) (block compressedBlock, ok bool) {
	in := forwardBits{data: content}
	block.literals = skipLiterals(&in)
	switch block.sequences = in.read(8); {
	case block.sequences == 255:
		block.sequences = 0x7f00 + in.read(16)
	case block.sequences >= 128:
		block.sequences = (block.sequences-128)<<8 + in.read(8)
	}
	if block.sequences == 0 {
		return block, !in.overread()
	}
	modes := in.read(8)
	for kind, code := range codes {
		switch modes >> (6 - 2*kind) & 3 {
		case modePredefined:
			block.tables[kind] = code.predefined
		case modeRLE:
			symbol := in.read(8)
			if symbol >= len(code.extraBits) {
				return block, false
			}
			block.tables[kind] = fseTable{{symbol: uint8(symbol)}}
		case modeDescribed:
			if block.tables[kind], ok = readFSETable(&in, len(code.extraBits)); !ok {
				return block, false
			}
		case modeRepeat:
			block.tables[kind] = earlier[kind]
		}
	}
	block.bitstream = in.rest()
	return block, len(block.bitstream) > 0 && content[len(content)-1] != 0
}

// skipLiterals moves past the literals section and returns its kind.
func skipLiterals(in *forwardBits) (kind int) {
	var size int
	switch kind = in.read(2); {
	case kind == literalsWithTable || kind == literalsReusingTable:
		width := [...]int{10, 10, 14, 18}[in.read(2)]
		in.read(width) // the decoded size
		size = in.read(width)
	case in.read(1) == 0:
		size = in.read(5)
	default:
		size = in.read([...]int{12, 20}[in.read(1)])
	}
	if kind == literalsRLE {
		size = 1
	}
	in.position += 8 * size
	return kind
}

// sequenceReader reads a block's sequences without carrying them out.
type sequenceReader struct {
	bits    backwardBits
	tables  [3]fseTable
	states  [3]fseState
	started bool
}

func newSequenceReader(block compressedBlock) *sequenceReader {
	r := &sequenceReader{bits: newBackwardBits(block.bitstream), tables: block.tables}
	for kind, table := range r.tables {
		r.states[kind] = table[r.bits.read(table.accuracyLog())]
	}
	return r
}

// next returns the next sequence's Offset_Value, and whether literals come before its match.
func (r *sequenceReader) next() (offsetValue int, hasLiterals bool) {
	if r.started {
		for _, kind := range [...]int{literalLengths, matchLengths, offsetCodes} {
			state := r.states[kind]
			r.states[kind] = r.tables[kind][int(state.baseline)+r.bits.read(int(state.bits))]
		}
	}
	r.started = true
	extra := func(kind int) int { return r.bits.read(int(codes[kind].extraBits[r.states[kind].symbol])) }
	offsetValue = 1<<r.states[offsetCodes].symbol + extra(offsetCodes)
	extra(matchLengths)
	extra(literalLengths)
	return offsetValue, r.states[literalLengths].symbol != 0
}
