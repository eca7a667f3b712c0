package isotool

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sendfileSpy records what net/http would hand to sendfile, and may act before each call.
type sendfileSpy struct {
	bytes.Buffer
	files map[*os.File]bool
	after func()
}

func (s *sendfileSpy) ReadFrom(r io.Reader) (int64, error) {
	if limited, ok := r.(*io.LimitedReader); ok {
		if file, ok := limited.R.(*os.File); ok {
			s.files[file] = true
		}
	}
	if s.after != nil {
		defer s.after()
	}
	return s.Buffer.ReadFrom(r)
}

func newSpy() *sendfileSpy { return &sendfileSpy{files: map[*os.File]bool{}} }

func flipped(t *testing.T, source *Source, image []byte) []byte {
	t.Helper()
	extents, err := source.Extents(largeFile)
	require.NoError(t, err)
	image = bytes.Clone(image)
	image[extents[0].Offset+1000] ^= 1
	return image
}

func TestCopyRangeOffersOneDescriptorOfItsOwnToSendfile(t *testing.T) {
	source, spy := open(t, writeTemp(t, gunzip(t, "harvester.iso"))), newSpy()
	for _, file := range []File{openFile(t, source, largeFile), openFile(t, source, largeFile)} {
		for off := range int64(10) {
			_, err := file.CopyRange(spy, off*100, 100)
			require.NoError(t, err)
		}
	}
	assert.Len(t, spy.files, 2)
	assert.Equal(t, bytes.Repeat(masteredTree(t)[largeFile].Data[:1000], 2), spy.Bytes())
}

type brokenWriter struct{}

func (brokenWriter) Write([]byte) (int, error)         { return 0, io.ErrClosedPipe }
func (brokenWriter) ReadFrom(io.Reader) (int64, error) { return 0, io.ErrClosedPipe }

func TestClientThatLeavesIsNoFaultOfTheSource(t *testing.T) {
	everyKind(t, func(t *testing.T, source *Source) {
		_, err := openFile(t, source, largeFile).CopyRange(brokenWriter{}, 0, 1000)
		assert.ErrorIs(t, err, io.ErrClosedPipe)
		assert.NotErrorIs(t, err, ErrRead)
		assert.Zero(t, source.ReadErrors())
	})
}

func TestShrunkISOFailsUntilItIsWholeAgain(t *testing.T) {
	image := gunzip(t, "harvester.iso")
	name := writeTemp(t, image)
	source := open(t, name)
	file := openFile(t, source, largeFile)
	require.NoError(t, os.Truncate(name, 1<<20))

	_, err := io.ReadAll(file)
	requireFault(t, err)
	_, err = file.CopyRange(newSpy(), 0, 1_500_000)
	requireFault(t, err)
	_, err = source.OpenFile(t.Context(), smallFile)
	requireFault(t, err)
	requireHealth(t, source, ErrChanged)
	assert.EqualValues(t, 3, source.ReadErrors())

	require.NoError(t, os.WriteFile(name, image, 0o644))
	requireHealth(t, source, nil)
	requireContent(t, masteredTree(t)[largeFile].Data, source, largeFile)
}

func TestReplacedISOIsNeverServed(t *testing.T) {
	image := gunzip(t, "harvester.iso")
	name := writeTemp(t, image)
	source := open(t, name)
	other := make([]byte, len(image))
	copy(other, gunzip(t, "joliet.iso"))
	require.NoError(t, os.Rename(writeTemp(t, other), name))

	requireHealth(t, source, ErrChanged)
	spy := newSpy()
	_, err := io.Copy(spy, openFile(t, source, largeFile))
	require.NoError(t, err)
	assert.True(t, bytes.Equal(masteredTree(t)[largeFile].Data, spy.Bytes()))

	require.NoError(t, os.Remove(name))
	requireHealth(t, source, ErrRead)
	requireFault(t, source.Check(t.Context()))
	requireContent(t, spy.Bytes(), source, largeFile)

	require.NoError(t, os.Rename(writeTemp(t, image), name))
	requireHealth(t, source, nil)
}

func TestISORewrittenDuringATransferCutsIt(t *testing.T) {
	image := gunzip(t, "harvester.iso")
	name := writeTemp(t, image)
	source := open(t, name)
	before, err := source.Stamp(largeFile)
	require.NoError(t, err)
	spy := newSpy()
	spy.after = func() { require.NoError(t, os.WriteFile(name, flipped(t, source, image), 0o644)) }

	n, err := io.Copy(spy, openFile(t, source, largeFile))
	require.ErrorIs(t, err, ErrChanged)
	assert.Less(t, int(n), len(masteredTree(t)[largeFile].Data))

	after, err := source.Stamp(largeFile)
	require.NoError(t, err)
	assert.NotEqual(t, before, after)
	requireHealth(t, source, nil)
}

func TestHashedISOComesBackOnlyWithTheSameSum(t *testing.T) {
	image := gunzip(t, "harvester.iso")
	name := writeTemp(t, image)
	source := open(t, name)
	_, err := source.SHA512(t.Context(), sumOf(image), nil)
	require.NoError(t, err)

	require.NoError(t, os.WriteFile(name, flipped(t, source, image), 0o644))
	_, err = source.OpenFile(t.Context(), largeFile)
	require.ErrorIs(t, err, ErrChanged)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.ErrorContains(c, source.Check(t.Context()), "SHA-512 differs")
	}, patience, time.Millisecond)

	require.NoError(t, os.Rename(writeTemp(t, image), name))
	requireHealth(t, source, nil)
}

func TestUnmountedDirectoryIsAFaultAndNotAMissingFile(t *testing.T) {
	dir := extracted(t)
	source := open(t, dir)
	require.NoError(t, os.Rename(dir, dir+".away"))
	_, err := source.Stat(smallFile)
	requireFault(t, err)

	require.NoError(t, os.Mkdir(dir, 0o755))
	_, err = source.OpenFile(t.Context(), smallFile)
	requireFault(t, err)
	requireHealth(t, source, ErrChanged)

	require.NoError(t, os.Remove(dir))
	require.NoError(t, os.Rename(dir+".away", dir))
	requireHealth(t, source, nil)
}

func TestFileOfADirectoryThatShrinksIsAnError(t *testing.T) {
	dir := extracted(t)
	source := open(t, dir)
	file := openFile(t, source, largeFile)
	require.NoError(t, os.Truncate(filepath.Join(dir, largeFile), 10))
	_, err := io.ReadAll(file)
	requireFault(t, err)
	requireHealth(t, source, nil)
}

func TestLooseOutlivesItsPathButNotAWrite(t *testing.T) {
	name := writeTemp(t, []byte("first"))
	loose, err := OpenLoose(name)
	require.NoError(t, err)
	require.NoError(t, os.Rename(name, name+".old"))
	require.NoError(t, os.WriteFile(name, []byte("other"), 0o644))
	file, err := loose.Open()
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, loose.Check())
	require.NoError(t, loose.Close())

	spy := newSpy()
	_, err = file.CopyRange(spy, 0, loose.Size())
	require.NoError(t, err)
	assert.Equal(t, "first", spy.String())

	require.NoError(t, os.WriteFile(name+".old", []byte("third"), 0o644))
	_, err = io.ReadAll(file)
	assert.ErrorIs(t, err, ErrChanged)
}
