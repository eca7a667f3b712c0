package isotool

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// everyKind opens the same tree as a file, a padded file, a URL and a directory.
func everyKind(t *testing.T, test func(*testing.T, *Source)) {
	image := gunzip(t, "harvester.iso")
	for kind, location := range map[string]string{
		"file":      writeTemp(t, image),
		"padded":    writeTemp(t, append(bytes.Clone(image), make([]byte, 1<<20)...)),
		"url":       newOrigin(t, image).url,
		"directory": extracted(t),
	} {
		t.Run(kind, func(t *testing.T) { test(t, open(t, location)) })
	}
}

func extracted(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "out")
	_, err := open(t, writeTemp(t, gunzip(t, "harvester.iso"))).Extract(t.Context(), dir, ExtractOptions{})
	require.NoError(t, err)
	return dir
}

// requireTree compares every entry below top with what was mastered.
func requireTree(t *testing.T, source *Source, top string) {
	t.Helper()
	want := masteredTree(t)
	var wantNames, gotNames []string
	require.NoError(t, fs.WalkDir(want, top, func(name string, _ fs.DirEntry, err error) error {
		if name != "odd/pipe" {
			wantNames = append(wantNames, name)
		}
		return err
	}))
	require.NoError(t, fs.WalkDir(source, top, func(name string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		if name == "odd/pipe" || name == "moved" {
			return nil
		}
		gotNames = append(gotNames, name)
		require.Contains(t, want, name)
		info, err := entry.Info()
		require.NoError(t, err)
		require.Equal(t, want[name].Mode, info.Mode(), name)
		switch info.Mode().Type() {
		case 0:
			requireContent(t, want[name].Data, source, name)
			require.Equal(t, want[name].ModTime.UTC(), info.ModTime().UTC(), name)
		case fs.ModeSymlink:
			target, err := source.ReadLink(name)
			require.NoError(t, err)
			require.Equal(t, string(want[name].Data), target)
		}
		return nil
	}))
	require.Equal(t, wantNames, gotNames)
}

func TestEverySourceHoldsTheMasteredTree(t *testing.T) {
	everyKind(t, func(t *testing.T, source *Source) { requireTree(t, source, ".") })
}

func TestRelocatedDirectoriesAppearInTheirPlace(t *testing.T) {
	image := gunzip(t, "relocated.iso")
	require.True(t, bytes.Contains(image, []byte("CL\x0c\x01")), "the fixture has no relocated directory")
	requireTree(t, open(t, writeTemp(t, image)), ".")
}

func TestJolietServesWithoutRockRidge(t *testing.T) {
	requireTree(t, open(t, writeTemp(t, gunzip(t, "joliet.iso"))), "plain")
}

func TestConformsToFS(t *testing.T) {
	require.NoError(t, fstest.TestFS(open(t, writeTemp(t, gunzip(t, "small.iso"))), smallFile, "links/chain"))
	// TestFS wants every entry to open, which a pipe or a dangling link does not.
	everyKind(t, func(t *testing.T, source *Source) {
		for top, expected := range map[string]string{"links": "chain", "deep": "1/2/3/4/5/6/7/8/9/10/bottom", "modes": "secret"} {
			sub, err := fs.Sub(source, top)
			require.NoError(t, err)
			require.NoError(t, fstest.TestFS(sub, expected))
		}
	})
}

func TestLinksAreFollowedInsideTheSourceOnly(t *testing.T) {
	tree := masteredTree(t)
	everyKind(t, func(t *testing.T, source *Source) {
		requireContent(t, tree[smallFile].Data, source, "links/chain")
		archive := "rke2-images.linux-amd64-v1.33.4-rke2r1.tar.zst"
		requireContent(t, tree["plain/images/"+archive].Data, source, "links/directory/"+archive)
		info, err := source.Stat("links/directory")
		require.NoError(t, err)
		assert.True(t, info.IsDir())
		assert.Equal(t, "directory", info.Name())

		if source.IsDir() {
			require.NoError(t, os.WriteFile(filepath.Join(source.Name(), "..", "outside"), nil, 0o644))
		}
		for _, name := range []string{"odd/absolute", "odd/escaping", "odd/loop", "odd/dangling", smallFile + "/below", "a\x00b", strings.Repeat("x", 300)} {
			_, err := source.OpenFile(t.Context(), name)
			assert.ErrorIs(t, err, fs.ErrNotExist, name)
		}
		for _, name := range []string{"../outside", "/plain", "plain//large"} {
			_, err := source.OpenFile(t.Context(), name)
			assert.ErrorIs(t, err, fs.ErrInvalid, name)
		}
		_, err = source.OpenFile(t.Context(), "plain")
		assert.ErrorContains(t, err, "is a directory")
		assert.Zero(t, source.ReadErrors())
	})
}

func TestAnyRangeEqualsThatSliceOfTheWhole(t *testing.T) {
	want := masteredTree(t)[largeFile].Data
	everyKind(t, func(t *testing.T, source *Source) {
		shared := openFile(t, source, largeFile)
		var workers sync.WaitGroup
		for seed := range uint64(4) {
			own := openFile(t, source, largeFile)
			workers.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 20 {
					off := random.IntN(len(want))
					n := random.IntN(len(want)-off+1) >> random.IntN(12)
					var copied bytes.Buffer
					_, copyErr := own.CopyRange(&copied, int64(off), int64(n))
					read := make([]byte, n)
					_, readErr := shared.ReadAt(read, int64(off))
					assert.NoError(t, copyErr)
					assert.NoError(t, readErr)
					assert.True(t, bytes.Equal(want[off:off+n], copied.Bytes()) && bytes.Equal(want[off:off+n], read), "%d bytes at %d", n, off)
				}
			})
		}
		workers.Wait()
		_, err := shared.CopyRange(io.Discard, 1, int64(len(want)))
		requireFault(t, err)
	})
}

func TestExtentsLocateTheBytesInTheImage(t *testing.T) {
	image := gunzip(t, "harvester.iso")
	source := open(t, writeTemp(t, image))
	extents, err := source.Extents("links/file")
	require.NoError(t, err)
	require.Len(t, extents, 1)
	assert.Equal(t, masteredTree(t)[smallFile].Data, image[extents[0].Offset:][:extents[0].Length])

	whole, err := source.OpenImage(t.Context())
	require.NoError(t, err)
	defer whole.Close()
	got, err := io.ReadAll(whole)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(image, got))

	_, err = open(t, t.TempDir()).OpenImage(t.Context())
	assert.ErrorIs(t, err, ErrNoImage)
}

func TestStampsLastAcrossRestartsAndTellFilesApart(t *testing.T) {
	everyKind(t, func(t *testing.T, source *Source) {
		first, err := source.Stamp(largeFile)
		require.NoError(t, err)
		again, err := open(t, source.Name()).Stamp(largeFile)
		require.NoError(t, err)
		other, err := source.Stamp(smallFile)
		require.NoError(t, err)
		assert.Equal(t, first, again)
		assert.NotEqual(t, first, other)
	})
}

func TestCancelledRequestIsNoFaultOfTheSource(t *testing.T) {
	everyKind(t, func(t *testing.T, source *Source) {
		ctx, cancel := context.WithCancel(t.Context())
		file, err := source.OpenFile(ctx, largeFile)
		require.NoError(t, err)
		defer file.Close()
		cancel()
		_, err = io.ReadAll(file)
		assert.ErrorIs(t, err, context.Canceled)
		assert.Zero(t, source.ReadErrors())
	})
}

func TestBadImagesGetOneLineWithTheFileTheCauseAndTheNextStep(t *testing.T) {
	image := gunzip(t, "harvester.iso")
	for _, test := range []struct {
		data []byte
		kind error
		says string
	}{
		{image[:1<<20], ErrTruncated, `has 1048576 bytes, needs \d+; download it again`},
		{image[:40000], ErrTruncated, "has 40000 bytes"},
		{image[:20000], ErrNotISO, "only 20000 bytes; download"},
		{nil, ErrNotISO, "empty"},
		{[]byte("<!DOCTYPE html><title>Sign in</title>"), ErrNotISO, "web page.*check the URL"},
		{gunzip(t, "tree.tar"), ErrNotISO, "no ISO 9660 volume descriptor"},
		{gunzip(t, "nameless.iso"), ErrUnsupported, "neither Rock Ridge nor Joliet.*mount it"},
		{gunzip(t, "zisofs.iso"), ErrUnsupported, `"/large" is stored compressed`},
	} {
		for _, location := range []string{writeTemp(t, test.data), newOrigin(t, test.data).url} {
			_, err := Open(t.Context(), location, Options{retry: quickRetries})
			require.ErrorIs(t, err, test.kind, test.says)
			assert.Regexp(t, `^\S+harvester.iso: .*`+test.says+`.*$`, err.Error())
		}
	}
	_, err := Open(t.Context(), filepath.Join(t.TempDir(), "absent.iso"), Options{})
	assert.ErrorIs(t, err, fs.ErrNotExist)
}
