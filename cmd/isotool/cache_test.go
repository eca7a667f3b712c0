package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestOnlyAVerbThatUsesTheDefaultCacheCreatesIt(t *testing.T) {
	temp, elsewhere := t.TempDir(), t.TempDir()
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("HOME", "/nonexistent")
	t.Setenv("TMPDIR", temp)
	created := func(args ...string) []os.DirEntry {
		got := runIsotool(t, args...)
		require.Equal(t, cli.ExitDone, got.code, got.stderr)
		entries, err := os.ReadDir(temp)
		require.NoError(t, err)
		return entries
	}
	iso := repotest.SampleISO()
	for _, args := range [][]string{{"version"}, {"images", "--help"}, {"inspect", iso}, {"images", iso, "--cache-dir", elsewhere}} {
		assert.Empty(t, created(args...), args)
	}
	assert.Len(t, created("images", iso), 1)
	assert.NotEmpty(t, resultOf[cacheReport](t, "cache").Entries)
}
