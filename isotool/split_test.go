package isotool

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// writeParts cuts image into about count parts of one size, the last of them shorter.
func writeParts(t *testing.T, image []byte, count int) (paths []string) {
	t.Helper()
	dir := t.TempDir()
	for part := range slices.Chunk(image, len(image)/count+1001) {
		paths = append(paths, filepath.Join(dir, fmt.Sprintf("a.iso.%03d", len(paths)+1)))
		require.NoError(t, os.WriteFile(paths[len(paths)-1], part, 0o644))
	}
	return paths
}

func requireImage(t *testing.T, want []byte, location string) {
	t.Helper()
	file, err := open(t, location).OpenImage(t.Context())
	require.NoError(t, err)
	defer file.Close()
	// A bytes.Buffer takes the path of sendfile, and ReadAll that of ReadAt.
	var copied bytes.Buffer
	_, err = file.CopyRange(&copied, 1, int64(len(want)-1))
	require.NoError(t, err)
	require.True(t, bytes.Equal(want[1:], copied.Bytes()))
	read, err := io.ReadAll(file)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, read))
}

func TestAnyPartOpensTheWholeISO(t *testing.T) {
	image := gunzip(t, "harvester.iso")
	paths := writeParts(t, image, 7)
	require.NoError(t, os.WriteFile(strings.Replace(paths[6], ".007", ".008", 1), []byte("left from another ISO"), 0o644))
	for _, path := range []string{paths[0], paths[3], paths[6]} {
		assert.True(t, IsLocalSource(path))
		requireImage(t, image, path)
	}
	requireContent(t, masteredTree(t)[largeFile].Data, open(t, paths[0]), largeFile)
}

func TestWholeISOsWithNumberedNamesAreNotJoined(t *testing.T) {
	image, dir := gunzip(t, "harvester.iso"), t.TempDir()
	for name, content := range map[string][]byte{"a.iso.1": image, "a.iso.2": image, "disk1": image, "disk2": []byte("notes")} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	for _, name := range []string{"a.iso.1", "a.iso.2", "disk1"} {
		requireImage(t, image, filepath.Join(dir, name))
	}
}

func TestAMissingOrShortPartIsNamed(t *testing.T) {
	const removed = -1
	image := gunzip(t, "harvester.iso")
	full := int64(len(image)/5 + 1001)
	for name, test := range map[string]struct {
		sizes map[int]int64
		says  string
	}{
		"first missing":   {map[int]int64{1: removed}, "part a.iso.001 is missing"},
		"second missing":  {map[int]int64{2: removed}, "truncated: part a.iso.002 is missing;"},
		"last missing":    {map[int]int64{5: removed}, "truncated: part a.iso.005 is missing;"},
		"only the first":  {map[int]int64{2: removed, 3: removed, 4: removed, 5: removed}, "part a.iso.002 is missing"},
		"first empty":     {map[int]int64{1: 0}, "part a.iso.001 is short"},
		"first short":     {map[int]int64{1: full / 2}, "part a.iso.001 is short"},
		"one byte short":  {map[int]int64{3: full - 1}, "part a.iso.003 is short"},
		"a sector short":  {map[int]int64{3: full - 2048}, "part a.iso.003 is short"},
		"last short":      {map[int]int64{5: 10}, "truncated: part a.iso.005 is short"},
		"several at once": {map[int]int64{3: removed, 4: 7}, fmt.Sprintf("part a.iso.003 is missing, part a.iso.004 is short (7 of %d bytes);", full)},
	} {
		t.Run(name, func(t *testing.T) {
			paths := writeParts(t, image, 5)
			for number, size := range test.sizes {
				if size == removed {
					require.NoError(t, os.Remove(paths[number-1]))
				} else {
					require.NoError(t, os.Truncate(paths[number-1], size))
				}
			}
			if test.sizes[1] == removed {
				paths = paths[1:]
			}
			_, err := Open(t.Context(), paths[0], Options{})
			require.ErrorIs(t, err, ErrTruncated)
			assert.ErrorContains(t, err, test.says)
		})
	}
}

func TestAPartThatChangesFailsReadsUntilItIsBack(t *testing.T) {
	image := gunzip(t, "harvester.iso")
	paths := writeParts(t, image, 5)
	source := open(t, paths[0])
	third, err := os.ReadFile(paths[2])
	require.NoError(t, err)
	before, err := source.Stamp(largeFile)
	require.NoError(t, err)

	require.NoError(t, os.Truncate(paths[2], 100))
	_, err = source.SHA512(t.Context(), "", nil)
	requireFault(t, err)
	assert.ErrorContains(t, err, "a.iso.003")
	requireHealth(t, source, ErrChanged)

	require.NoError(t, os.WriteFile(paths[2], third, 0o644))
	require.NoError(t, os.Chtimes(paths[2], time.Time{}, time.Unix(1_700_000_000, 0)))
	requireHealth(t, source, nil)
	_, err = source.SHA512(t.Context(), sumOf(image), nil)
	require.NoError(t, err)
	after, err := source.Stamp(largeFile)
	require.NoError(t, err)
	assert.NotEqual(t, before, after, "an index of the old part must not be used for the new one")
}
