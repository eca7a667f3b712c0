package scan

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

var (
	files = []repotest.File{
		{Path: "text", Data: repotest.Text(1, 300_001)},
		{Path: "empty", Data: []byte{}},
		{Path: "noise", Data: repotest.Noise(1, 200_000)},
		{Path: "zeros", Data: make([]byte, 400_000)},
	}
	skippableFrame = []byte{0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 'h', 'i'}
)

// readAll returns an archive's members, and holds every piece to the place that it claims.
func readAll(t *testing.T, archive []byte) (found []repotest.File, err error) {
	err = Members(t.Context(), bytes.NewReader(archive), func(member *Member) error {
		data := []byte{}
		err := member.Each(func(piece Piece) error {
			if piece.DataOffset != Nowhere {
				assert.True(t, bytes.HasPrefix(archive[piece.DataOffset:], piece.Data))
			}
			if piece.Block != nil {
				assert.True(t, bytes.HasPrefix(archive[piece.BlockOffset:], piece.Block))
			}
			data = append(data, piece.Data...)
			return nil
		})
		if err != nil {
			return err
		}
		sum, err := member.Digest()
		assert.Equal(t, digest.FromBytes(data), sum)
		found = append(found, repotest.File{Path: member.Header.Name, Data: data})
		return err
	})
	return found, err
}

func gzipped(t *testing.T, data []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(data)
	require.NoError(t, errors.Join(err, writer.Close()))
	return packed.Bytes()
}

func TestOnlyZerosMayFollowAnArchive(t *testing.T) {
	plain := repotest.Tar(files[0])
	for _, archive := range [][]byte{gzipped(t, plain), repotest.ZstdFrame(plain, 1<<20)} {
		_, err := readAll(t, append(archive, 0, 0, 1))
		assert.ErrorContains(t, err, "stray bytes")
	}
}

func TestEveryCutOfAGzipArchiveIsNoticed(t *testing.T) {
	archive := gzipped(t, repotest.Tar(repotest.File{Path: "a", Data: repotest.Text(1, 300)}))
	for length := range len(archive) {
		_, err := readAll(t, archive[:length])
		require.Error(t, err, "cut to %d bytes", length)
	}
}

func TestMembersOfEveryFraming(t *testing.T) {
	plain := repotest.Tar(files...)
	front, back := repotest.ZstdFrame(plain[:100_000], 1<<20), repotest.ZstdFrame(plain[100_000:], 1<<10)
	for name, archive := range map[string][]byte{
		"plain":               plain,
		"one frame":           repotest.ZstdFrame(plain, 64<<10),
		"padded zstd":         slices.Concat(front, back, make([]byte, 5000)),
		"padded gzip members": slices.Concat(gzipped(t, plain[:100_000]), gzipped(t, plain[100_000:]), make([]byte, 5000)),
		"two frames":          slices.Concat(front, back),
		"skippable frames":    slices.Concat(skippableFrame, front, skippableFrame, back, skippableFrame),
	} {
		found, err := readAll(t, archive)
		require.NoError(t, err, name)
		assert.Equal(t, files, found, name)
	}
}

func TestEveryCutOfAZstdArchiveIsNoticed(t *testing.T) {
	archive := repotest.ZstdFrame(repotest.Tar(repotest.File{Path: "a", Data: repotest.Text(1, 3000)}), 1<<10)
	for length := range len(archive) {
		_, err := readAll(t, archive[:length])
		require.Error(t, err, "cut to %d bytes", length)
		if length > 20 {
			require.ErrorIs(t, err, ErrCutShort, "cut to %d bytes", length)
		}
	}
}

func TestAWrongChecksumFailsAfterTheLastMember(t *testing.T) {
	archive := repotest.ZstdFrame(repotest.Tar(files...), 64<<10)
	archive[len(archive)-1] ^= 1
	_, err := readAll(t, archive)
	assert.ErrorContains(t, err, "CRC")
}

func TestAWindowPastTheLimitIsRefused(t *testing.T) {
	_, err := readAll(t, []byte{0x28, 0xb5, 0x2f, 0xfd, 0, (28 - 10) << 3, 1, 0, 0})
	require.ErrorIs(t, err, ErrUnsupported)
	assert.ErrorContains(t, err, "256 MiB")
}

func TestTooManyMembersAreRefused(t *testing.T) {
	header := repotest.Tar(repotest.File{Path: "a"})[:tarBlockSize]
	err := Members(t.Context(), bytes.NewReader(bytes.Repeat(header, MaxMembers+1)), func(*Member) error { return nil })
	assert.ErrorIs(t, err, ErrUnsupported)
}

func TestAnOverlongNameIsRefused(t *testing.T) {
	_, err := readAll(t, repotest.Tar(repotest.File{Path: "a", Link: strings.Repeat("b", MaxNameLength)}))
	assert.ErrorIs(t, err, ErrUnsupported)
}

func TestTheWindowIsFoundBehindASkippableFrame(t *testing.T) {
	assert.Equal(t, 64<<10, Window(slices.Concat(skippableFrame, repotest.ZstdFrame(repotest.Tar(files...), 64<<10))))
	assert.Zero(t, Window(skippableFrame[:9]))
}

func TestAReadErrorIsNotTakenForDamage(t *testing.T) {
	broken := errors.New("input/output error")
	archive := repotest.ZstdFrame(repotest.Tar(files...), 64<<10)
	source := io.MultiReader(bytes.NewReader(archive[:len(archive)/2]), iotest.ErrReader(broken))
	assert.ErrorIs(t, Members(t.Context(), source, func(*Member) error { return nil }), broken)
}

func FuzzMembers(f *testing.F) {
	plain := repotest.Tar(repotest.File{Path: "a", Data: repotest.Text(1, 2500)}, repotest.File{Path: "b", Link: "a"})
	f.Add(plain)
	f.Add(repotest.ZstdFrame(plain, 1<<10))
	f.Add(slices.Concat(skippableFrame, repotest.ZstdFrame(plain[:700], 1<<10), repotest.ZstdFrame(plain[700:], 1<<10)))
	f.Fuzz(func(t *testing.T, archive []byte) {
		if Window(archive) > 1<<20 {
			return // sound, but slow to allocate
		}
		_, _ = readAll(t, archive) // readAll checks whatever is accepted
	})
}
