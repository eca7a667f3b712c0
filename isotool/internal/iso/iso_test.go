package iso

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// No mastering tool writes the images below, so the tests put them together record by record.

const rootSector = 18

func both(n int) []byte {
	return binary.BigEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(n)), uint32(n))
}

func entry(tag string, data ...[]byte) []byte {
	joined := slices.Concat(data...)
	return append([]byte{tag[0], tag[1], byte(4 + len(joined)), 1}, joined...)
}

func nm(name string) []byte { return entry("NM", []byte{0}, []byte(name)) }
func px(mode int) []byte    { return entry("PX", both(mode)) }

func rec(identifier string, flags byte, sector, length int, entries ...[]byte) []byte {
	header := slices.Concat([]byte{0, 0}, both(sector), both(length), make([]byte, 7), []byte{flags, 0, 0, 1, 0, 0, 1, byte(len(identifier))})
	r := slices.Concat(header, []byte(identifier), make([]byte, (len(identifier)+1)%2), slices.Concat(entries...))
	r[0] = byte(len(r))
	return r
}

func sectors(records ...[]byte) []byte {
	var data []byte
	fill := func() { data = append(data, make([]byte, -len(data)&(SectorSize-1))...) }
	for _, r := range records {
		if len(data)%SectorSize+len(r) > SectorSize {
			fill()
		}
		data = append(data, r...)
	}
	fill()
	return data
}

// build returns an image whose root directory holds records, followed by rest.
func build(records [][]byte, rest ...[]byte) []byte {
	self := rec("\x00", flagDirectory, rootSector, SectorSize, entry("SP", []byte{0xbe, 0xef, 0}), px(0o40755))
	root := sectors(append([][]byte{self}, records...)...)
	image := slices.Concat(make([]byte, rootSector*SectorSize), root, slices.Concat(rest...))
	primary := image[PrimaryOffset:]
	copy(primary, "\x01CD001\x01")
	copy(primary[80:], both(len(image)/SectorSize))
	copy(primary[128:], "\x00\x08\x08\x00")
	copy(primary[rootRecordOffset:], rec("\x00", flagDirectory, rootSector, len(root)))
	copy(primary[SectorSize:], "\xffCD001\x01")
	return image
}

func read(image []byte) (*Volume, error) { return Read(bytes.NewReader(image), int64(len(image))) }

func nested(depth int) []byte {
	var levels [][]byte
	for level := 1; level < depth; level++ {
		levels = append(levels, sectors(rec("D", flagDirectory, rootSector+level+1, SectorSize)))
	}
	return build([][]byte{rec("D", flagDirectory, rootSector+1, SectorSize)}, append(levels, make([]byte, SectorSize))...)
}

func TestLimits(t *testing.T) {
	_, err := read(nested(MaxDepth))
	require.NoError(t, err)
	_, err = read(nested(MaxDepth + 1))
	assert.ErrorContains(t, err, "more than 64 levels deep")

	var files [][]byte
	for i := range MaxEntries + 1 {
		files = append(files, rec(fmt.Sprint(i), 0, 0, 0))
	}
	_, err = read(build(files[:MaxEntries]))
	require.NoError(t, err)
	_, err = read(build(files))
	assert.ErrorContains(t, err, "more than 200000 entries")

	_, err = Read(bytes.NewReader(build([][]byte{rec("D", flagDirectory, 100, 1<<31)})), 1<<40)
	assert.ErrorContains(t, err, "more than 64 MiB")
}

func TestExtentsAreJoinedOnlyWhenAdjacent(t *testing.T) {
	volume, err := read(build([][]byte{
		rec("F", flagMultiExtent, 1, SectorSize), rec("F", flagMultiExtent, 2, SectorSize), rec("F", 0, 9, 5),
		rec("EMPTY.;1", 0, 1<<30, 0),
	}))
	require.NoError(t, err)
	assert.Equal(t, []Extent{{SectorSize, 2 * SectorSize}, {9 * SectorSize, 5}}, volume.Root.Child("F").Extents)
	assert.EqualValues(t, 2*SectorSize+5, volume.Root.Child("F").Size())
	assert.Empty(t, volume.Root.Child("EMPTY").Extents)
}

func malformed() map[string][]byte {
	continuation := entry("CE", both(rootSector+1), both(0), both(28))
	one := func(r []byte, rest ...[]byte) []byte { return build([][]byte{r}, rest...) }
	longName := rec("F", 0, 0, 0)
	longName[32] = 250
	noSize := build(nil)
	copy(noSize[PrimaryOffset+80:], both(0))
	return map[string][]byte{
		"declares a size of 0":     noSize,
		`entry named ".."`:         one(rec("F", 0, 0, 0, nm(".."))),
		`entry named "../escape"`:  one(rec("F", 0, 0, 0, nm("../escape"))),
		`two entries named "a"`:    build([][]byte{rec("F", 0, 0, 0, nm("a")), rec("G", 0, 0, 0, nm("a"))}),
		"linked twice":             one(rec("D", flagDirectory, rootSector, SectorSize)),
		"lacks its last extent":    one(rec("F", flagMultiExtent, 1, SectorSize)),
		"needs 2048010":            one(rec("F", 0, 1000, 10)),
		"claims a name of 250":     one(longName),
		"Rock Ridge continuations": one(rec("F", 0, 0, 0, continuation), sectors(continuation)),
		"continuation claims":      one(rec("F", 0, 0, 0, entry("CE", both(0), both(0), both(1<<30)))),
		`entry "PX" claims 4`:      one(rec("F", 0, 0, 0, entry("PX"))),
	}
}

func TestMalformedRecordsAreRefused(t *testing.T) {
	for says, image := range malformed() {
		_, err := read(image)
		assert.ErrorContains(t, err, says)
	}
}

func TestALinkWithAnUnusableTargetFailsAlone(t *testing.T) {
	link := func(name string, entries ...[]byte) []byte {
		return rec("L", 0, 0, 0, slices.Concat(entries...), px(0o120777), nm(name))
	}
	component := entry("SL", []byte{1, 0, 200}, bytes.Repeat([]byte("x"), 200))
	continueAt := func(sector int) []byte { return entry("CE", both(sector), both(0), both(SectorSize)) }
	part := bytes.Repeat(component, 9)
	volume, err := read(build([][]byte{
		link("cut", entry("SL", []byte{0, 0, 1, 'a', 0, 9, 'b'})), link("empty"), link("long", continueAt(rootSector+1)),
		link("sound", entry("SL", []byte{0, 0, 1, 'a'})),
	}, sectors(part, continueAt(rootSector+2)), sectors(part, continueAt(rootSector+3)), sectors(part)))
	require.NoError(t, err)
	for _, name := range []string{"cut", "empty", "long"} {
		assert.Equal(t, os.ModeIrregular, volume.Root.Child(name).Mode().Type(), name)
		assert.Empty(t, volume.Root.Child(name).Target)
	}
	assert.Equal(t, "a", volume.Root.Child("sound").Target)
}

// FuzzRead leaves out the empty system area, so that every mutation hits something.
func FuzzRead(f *testing.F) {
	for _, image := range malformed() {
		f.Add(image[PrimaryOffset:])
	}
	for _, name := range []string{"small", "joliet"} {
		file, err := os.Open("../../testdata/" + name + ".iso.gz")
		require.NoError(f, err)
		unpacked, err := gzip.NewReader(file)
		require.NoError(f, err)
		image, err := io.ReadAll(io.LimitReader(unpacked, 48*SectorSize))
		require.NoError(f, errors.Join(err, file.Close()))
		f.Add(image[PrimaryOffset:])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		const size = 4 << 20
		volume, err := Read(zeroPadded(data), size)
		if err != nil {
			require.True(t, slices.ContainsFunc([]error{ErrNotISO, ErrTruncated, ErrDamaged, ErrUnsupported},
				func(kind error) bool { return errors.Is(err, kind) }), err)
			return
		}
		requireSound(t, volume.Root, size)
	})
}

// zeroPadded is an endless image with these bytes at PrimaryOffset.
type zeroPadded []byte

func (z zeroPadded) ReadAt(p []byte, off int64) (int, error) {
	clear(p)
	if skip := PrimaryOffset - off; skip < int64(len(p)) && -skip < int64(len(z)) {
		copy(p[max(skip, 0):], z[max(-skip, 0):])
	}
	return len(p), nil
}

func requireSound(t *testing.T, dir *Node, size int64) {
	for _, node := range dir.Children {
		require.NotContains(t, []string{"", ".", ".."}, node.Name())
		require.NotContains(t, node.Name(), "/")
		require.Same(t, node, dir.Child(node.Name()))
		var total int64
		for _, extent := range node.Extents {
			require.True(t, extent.Offset >= 0 && extent.Offset+extent.Length <= size)
			total += extent.Length
		}
		if node.Mode().IsRegular() {
			require.Equal(t, node.Size(), total)
		}
		requireSound(t, node, size)
	}
}
