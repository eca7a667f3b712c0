package isotool

import (
	"bytes"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/splitfile"
)

const partSize = 300_000

// requireParts fetches, and checks that nothing but the right parts is left.
func (f *fetchTest) requireParts() Fetched {
	f.Helper()
	result, err := f.fetch()
	require.NoError(f, err)
	require.Equal(f, f.path+".001", result.Path)
	require.EqualValues(f, (int64(len(f.image))-1)/f.opts.PartSize+1, result.Parts)
	require.Equal(f, splitfile.Parts(result.Path), f.files())
	require.Len(f, f.files(), result.Parts)
	requireImage(f.T, f.image, result.Path)
	return result
}

func (f *fetchTest) bytesOnDisk() (total int64) {
	for _, name := range f.files() {
		info, err := os.Stat(name)
		require.NoError(f, err)
		require.LessOrEqual(f, info.Size(), f.opts.PartSize)
		total += info.Size()
	}
	return total
}

func TestSplitFetchResumesAndMovesEachByteOnce(t *testing.T) {
	for _, cuts := range [][]int{{partSize - 1, 2}, {partSize, partSize}, {2*partSize + 5}} {
		f := newFetchTest(t)
		f.opts.PartSize = partSize
		for _, n := range cuts {
			f.interrupt(n)
			assert.NoFileExists(t, f.path+".001")
		}
		f.opts.Progress = func(_, _ int64) { assert.LessOrEqual(t, f.bytesOnDisk(), int64(len(f.image)+1000)) }
		f.requireParts()
		assert.EqualValues(t, len(f.image), f.sent.Load(), cuts)

		f.requests.Store(0)
		f.requireParts()
		assert.Zero(t, f.requests.Load(), "parts that are there and right need no request")
	}
}

func TestSplitFetchCarriesOnFromADownloadInOneFile(t *testing.T) {
	f := newFetchTest(t)
	f.interrupt(1 << 20)
	f.opts.PartSize = partSize
	assert.EqualValues(t, len(f.image)-1<<20, f.requireParts().Transferred)
}

func TestSplitFetchKeepsItsProgressFromAnotherSize(t *testing.T) {
	f := newFetchTest(t)
	f.opts.PartSize = partSize
	f.interrupt(1 << 20)
	for _, f.opts.PartSize = range []int64{0, 2 * partSize} {
		_, err := f.fetch()
		assert.ErrorContains(t, err, "began in parts of 300000 bytes")
	}
	f.opts.PartSize = partSize
	assert.EqualValues(t, len(f.image)-1<<20, f.requireParts().Transferred)
}

func TestSplitFetchRefetchesFromAPartThatLostBytes(t *testing.T) {
	f := newFetchTest(t)
	f.opts.PartSize = partSize
	f.interrupt(1 << 20)
	require.NoError(t, os.Truncate(f.path+".002.partial", 10))
	assert.EqualValues(t, len(f.image)-partSize-10, f.requireParts().Transferred)
}

func TestSplitFetchFinishesWhatWasKilledBetweenRenames(t *testing.T) {
	f := newFetchTest(t)
	f.opts.PartSize = partSize
	result := f.requireParts()
	for _, part := range []string{".001", ".002"} {
		require.NoError(t, os.Rename(f.path+part, f.path+part+".partial"))
	}
	state := fmt.Sprintf(`{"url":%q,"validator":"\"one\"","size":%d,"volumeSize":1,"partSize":%d,"publishing":%d}`, f.url, len(f.image), partSize, result.Parts)
	require.NoError(t, os.WriteFile(f.path+".partial.json", []byte(state), 0o644))
	assert.Zero(t, f.requireParts().Transferred)
}

func TestSplitFetchReplacesOnlyThePartsOfAnISO(t *testing.T) {
	f := newFetchTest(t)
	f.opts.PartSize = partSize
	f.requireParts()
	require.NoError(t, os.Remove(f.path+".002"))
	f.requireParts()
	f.opts.PartSize = int64(len(f.image) / 2)
	f.requireParts()

	f.opts.PartSize = partSize
	for _, foreign := range []string{".009", ".002.partial"} {
		require.NoError(t, os.WriteFile(f.path+foreign, []byte("notes"), 0o644))
		f.requests.Store(0)
		_, err := f.fetch()
		assert.ErrorIs(t, err, outfile.ErrRefused)
		assert.Zero(t, f.requests.Load())
		require.NoError(t, os.Remove(f.path+foreign))
	}
}

func TestSplitFetchWithTheWrongSumLeavesNothing(t *testing.T) {
	f := newFetchTest(t)
	f.opts.PartSize, f.opts.SHA512 = partSize, sumOf(nil)
	_, err := f.fetch()
	assert.ErrorAs(t, err, new(*MismatchError))
	assert.Empty(t, f.files())
}

func TestSplitFetchRefusesTooManyParts(t *testing.T) {
	f := newFetchTest(t)
	f.publish(append(bytes.Clone(f.image), make([]byte, 999*MinPartSize)...), `"one"`)
	f.opts.PartSize = MinPartSize
	_, err := f.fetch()
	assert.ErrorContains(t, err, "choose larger parts")
	assert.Empty(t, f.files())
}

// Only the least time is checked, which a loaded machine cannot undercut.
func TestFetchKeepsToItsRate(t *testing.T) {
	f := newFetchTest(t)
	f.opts.BytesPerSecond = int64(2 * len(f.image))
	start := time.Now()
	f.requireSuccess()
	assert.Greater(t, time.Since(start), 350*time.Millisecond)
}
