//go:build integration && linux

package isotool

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func command(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.Command(name, args...).CombinedOutput()
	require.NoError(t, err, "%s: %s", name, out)
	return strings.TrimSpace(string(out))
}

func TestFileOver4GiBAndDirectoryPast4GiB(t *testing.T) {
	const size, firstExtent = 4<<30 + 1<<20, 4_294_965_248
	dir := t.TempDir()
	huge, name := filepath.Join(dir, "huge"), filepath.Join(dir, "large.iso")
	marks := map[int64]string{0: "start", firstExtent - 4: "boundary", 4<<30 - 2: "4 GiB", size - 3: "end"}
	file, err := os.Create(huge)
	require.NoError(t, err)
	for off, mark := range marks {
		_, err := file.WriteAt([]byte(mark), off)
		require.NoError(t, err)
	}
	require.NoError(t, file.Close())

	// dd keeps the image sparse. A second session puts its directories after the first one's data.
	command(t, "bash", "-o", "pipefail", "-c",
		`xorriso -outdev - -padding 0 -map "$0" /huge | dd of="$1" bs=1M iflag=fullblock conv=sparse`, huge, name)
	command(t, "xorriso", "-dev", name, "-padding", "0", "-map", writeTemp(t, []byte("late")), "/later/file")

	source := open(t, name)
	root := source.image.Volume.Primary[156:]
	require.Greater(t, int64(root[4])<<16*2048, int64(4<<30-1), "the root directory is not past 4 GiB")
	requireContent(t, []byte("late"), source, "later/file")
	extents, err := source.Extents("huge")
	require.NoError(t, err)
	require.Len(t, extents, 1)
	assert.EqualValues(t, size, extents[0].Length)
	for off, mark := range marks {
		var got bytes.Buffer
		_, err := openFile(t, source, "huge").CopyRange(&got, off, int64(len(mark)))
		require.NoError(t, err)
		assert.Equal(t, mark, got.String())
	}
}

func TestBlockDevice(t *testing.T) {
	image := gunzip(t, "harvester.iso")
	padded := append(bytes.Clone(image), make([]byte, 4<<20)...)
	backing := writeTemp(t, padded)
	device := command(t, "losetup", "--find", "--show", "--read-only", backing)
	t.Cleanup(func() { command(t, "losetup", "--detach", device) })

	source := open(t, device)
	requireTree(t, source, ".")
	sum, err := source.SHA512(t.Context(), sumOf(image), nil)
	require.NoError(t, err)
	assert.EqualValues(t, len(image), sum.Length)

	require.NoError(t, os.Truncate(backing, 1<<20))
	command(t, "losetup", "--set-capacity", device)
	_, err = io.Copy(newSpy(), openFile(t, source, largeFile))
	requireFault(t, err)
	requireHealth(t, source, ErrChanged)

	require.NoError(t, os.WriteFile(backing, padded, 0o644))
	command(t, "losetup", "--set-capacity", device)
	requireHealth(t, source, nil)
	requireTree(t, source, "plain")
}
