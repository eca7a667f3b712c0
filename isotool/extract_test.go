package isotool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
)

func TestExtractChosenPathsOnceEach(t *testing.T) {
	source, dir := open(t, writeTemp(t, gunzip(t, "harvester.iso"))), t.TempDir()
	opts := ExtractOptions{Paths: []string{"modes/secret", "modes", "odd"}}
	for range 2 {
		result, err := source.Extract(t.Context(), dir, opts)
		require.NoError(t, err)
		assert.Equal(t, Extracted{Files: 2, Links: 4, Bytes: 49, Skipped: []string{"odd/pipe"}}, result)
	}
	assert.NoDirExists(t, filepath.Join(dir, "plain"))

	_, err := source.Extract(t.Context(), filepath.Join(dir, "new"), ExtractOptions{Paths: []string{"modes", "absent"}})
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.NoDirExists(t, filepath.Join(dir, "new"))
}

func TestExtractNeverWritesOutsideItsDirectory(t *testing.T) {
	source := open(t, writeTemp(t, gunzip(t, "harvester.iso")))
	dir, outside := t.TempDir(), t.TempDir()
	victim := filepath.Join(outside, "victim")
	require.NoError(t, os.WriteFile(victim, []byte("untouched"), 0o644))
	require.NoError(t, os.Symlink(outside, filepath.Join(dir, "plain")))
	_, err := source.Extract(t.Context(), dir, ExtractOptions{Paths: []string{"modes"}})
	require.NoError(t, err)
	secret := filepath.Join(dir, "modes", "secret")
	require.NoError(t, errors.Join(os.Remove(secret), os.Symlink(victim, secret)))
	_, err = source.Extract(t.Context(), dir, ExtractOptions{})
	require.ErrorIs(t, err, outfile.ErrRefused)

	require.NoError(t, errors.Join(os.Remove(secret), os.Link(victim, secret)))
	_, err = source.Extract(t.Context(), dir, ExtractOptions{})
	require.ErrorContains(t, err, "extracting plain into")
	requireContent(t, []byte("content of modes/secret\n"), os.DirFS(dir), "modes/secret")
	requireContent(t, []byte("untouched"), os.DirFS(outside), "victim")
	entries, err := os.ReadDir(outside)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestExtractLeavesNoPartOfAFileThatFailed(t *testing.T) {
	o, dir := newOrigin(t, gunzip(t, "harvester.iso")), t.TempDir()
	source := open(t, o.url)
	o.behave(inTurn(cuttingAfter(1<<20), cuttingAfter(0)))
	_, err := source.Extract(t.Context(), dir, ExtractOptions{Paths: []string{largeFile}})
	requireFault(t, err)
	entries, err := os.ReadDir(filepath.Join(dir, "plain"))
	require.NoError(t, err)
	assert.Empty(t, entries)
}
