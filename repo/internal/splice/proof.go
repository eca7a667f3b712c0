package splice

import "github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"

// proof follows the archive's blocks from a seam, and shows without decoding them that they
// decode in a blob to what they did in the archive.
//
// A block's output depends on its own bytes and on four things that come before it (RFC 8878,
// section 3.1.1.3): the window's bytes, the Huffman table, three FSE tables and three repeat
// offsets. The window is the same in both, since a head holds at least one and the scan has
// refused every match that reaches further. A table or an offset is the same in both once a block
// after the seam has set it. The proof calls it shared from then on.
type proof struct {
	// window is how many bytes before the seam the blob's frame is sure to hold.
	window int
	// end is where in the archive the block before ended.
	end int64
	// skipped is set once the proof has forgotten tables that a decoder would still hold.
	skipped bool

	huffman bool
	// tables holds the shared FSE tables, and nil for the others.
	tables  [3]fseTable
	offsets repeatOffsets
}

// verdict is what a proof says of one block.
type verdict int

const (
	// proven means that the block uses only what is shared.
	proven verdict = iota
	// undecided means that only decoding can tell. An offset that is not shared, for one, may
	// still lead to the same bytes.
	undecided
	// lacksTable means that the block reuses a table that no block since the seam has defined.
	lacksTable
)

// settled reports whether all is shared, so that the blocks that follow directly are proven.
func (p *proof) settled() bool {
	return p.huffman && p.offsets.allShared() && p.tables[0] != nil && p.tables[1] != nil && p.tables[2] != nil
}

// follow judges the next block, given that those before it decode correctly, and notes what it sets.
func (p *proof) follow(piece scan.Piece) verdict {
	if piece.BlockOffset != p.end {
		// The scan passes on no block that decodes to nothing. One of those may have set a table,
		// or ended the archive's frame and so reset the offsets, and the blob's frame will not.
		*p = proof{window: p.window, skipped: p.skipped || p.end != 0}
	}
	p.end = piece.BlockOffset + int64(len(piece.Block))
	result := proven
	if !p.settled() && isCompressed(piece.Block) {
		result = p.followCompressed(piece.Block[scan.BlockHeaderSize:])
	}
	if piece.Window > p.window || result == lacksTable && p.skipped {
		return undecided
	}
	return result
}

func (p *proof) followCompressed(content []byte) verdict {
	block, ok := parseBlock(content, p.tables)
	if !ok {
		p.huffman, p.tables, p.offsets, p.skipped = false, [3]fseTable{}, repeatOffsets{}, true
		return undecided
	}
	result := proven
	if block.sequences > 0 {
		p.tables = block.tables
		if p.tables[0] == nil || p.tables[1] == nil || p.tables[2] == nil {
			// Without its tables, what the block does to the offsets cannot be read.
			result, p.offsets = lacksTable, repeatOffsets{}
		} else if !p.offsets.follow(block) {
			result = undecided
		}
	}
	p.huffman = p.huffman || block.literals == literalsWithTable
	if block.literals == literalsReusingTable && !p.huffman {
		result = lacksTable
	}
	return result
}

// repeatOffsets says which of the three repeat offsets are shared, the most recent first.
type repeatOffsets [3]bool

func (r *repeatOffsets) allShared() bool { return *r == repeatOffsets{true, true, true} }

// follow reads a block's sequences until all offsets are shared, which mostly takes a handful. It
// reports whether they used only shared ones.
func (r *repeatOffsets) follow(block compressedBlock) bool {
	onlyShared := true
	sequences := newSequenceReader(block)
	for n := 0; n < block.sequences && !r.allShared(); n++ {
		offsetValue, hasLiterals := sequences.next()
		if sequences.bits.overread() {
			*r = repeatOffsets{}
			return false
		}
		onlyShared = r.use(offsetValue, hasLiterals) && onlyShared
	}
	return onlyShared
}

// use applies one sequence as in RFC 8878, section 3.1.1.5, and reports whether its offset is shared.
func (r *repeatOffsets) use(offsetValue int, hasLiterals bool) bool {
	choice := offsetValue
	if !hasLiterals {
		choice++
	}
	switch {
	case offsetValue > len(r): // a new offset
		*r = repeatOffsets{true, r[0], r[1]}
	case choice == 2:
		*r = repeatOffsets{r[1], r[0], r[2]}
	case choice == 3:
		*r = repeatOffsets{r[2], r[0], r[1]}
	case choice == 4: // the most recent offset, less one
		*r = repeatOffsets{r[0], r[0], r[1]}
	}
	return r[0]
}
