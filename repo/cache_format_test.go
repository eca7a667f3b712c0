package repo_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

var updatePack = flag.Bool("update-pack", false, "write the committed pack anew, after the sample ISO has changed")

// A failure here means that every existing cache is misread or rebuilt. A format that has to
// change gets a new directory, and its own pack beside this one.
func TestACommittedPackIsServedAsItIs(t *testing.T) {
	const committed = "testdata/cache/v1"
	iso, cacheDir := filepath.Join(t.TempDir(), "sample.iso"), t.TempDir()
	data, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(iso, data, 0o644))
	require.NoError(t, os.Chtimes(iso, longAgo, longAgo)) // the date is part of the pack's stamp
	if !*updatePack {
		require.NoError(t, os.CopyFS(filepath.Join(cacheDir, "v1"), os.DirFS(committed)))
	}

	_, sample := repotest.Sample()
	saved := sample.Archives[len(sample.Archives)-1].Images[0]
	smallest, _, err := newCatalog(t, iso, cacheDir).Select(saved.Name)
	require.NoError(t, err)
	requireServed(t, smallest, saved)

	locks, err := filepath.Glob(filepath.Join(cacheDir, "*", "*.lock"))
	require.NoError(t, err)
	if *updatePack {
		require.NoError(t, os.Remove(locks[0]))
		require.NoError(t, os.RemoveAll(committed))
		require.NoError(t, os.CopyFS(committed, os.DirFS(filepath.Dir(locks[0]))))
		return
	}
	assert.Empty(t, locks, "the archive was indexed again")
}
