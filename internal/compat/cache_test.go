//go:build compat && integration

package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestReleasedCacheIsServedAsItIs(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, released, tree version) {
		dir := t.TempDir()
		was, is := newSession(t, released, "isotool", dir), newSession(t, tree, "isotool", dir)
		// Each form of archive is stored in its own way.
		_, release := repotest.Sample()
		release.Archives[0].Form = repotest.FormContainerd
		release.Archives[2].Form = repotest.FormLegacy
		require.NoError(t, release.WriteISO(filepath.Join(dir, "new.iso")))
		v171, _ := repotest.Sample()
		require.NoError(t, v171.WriteDir(filepath.Join(dir, "old")))
		was.write("extra.tar.gz", repotest.Archive{Compression: repotest.Gzip, Images: []repotest.Image{
			{Name: "corp.example/team/web:1", Architecture: "amd64", Layers: []repotest.Layer{repotest.NewLayer(1, 100<<10)}},
		}}.Bytes())

		// Neither is given --cache-dir, so the tree must also find the cache where the release put it.
		for _, sources := range []string{"new.iso --extra extra.tar.gz", "old"} {
			server := was.serve(sources)
			digests, stored := pullAll(t, server.URL), packs(t, dir)
			server.Kill()

			report(t, lost(digests, pullAll(t, is.serve(sources).URL)))
			assert.Equal(t, stored, packs(t, dir), "an archive was indexed again")
		}
	})
}

// packs identifies the files of the cache. One that is written again differs, even with the same bytes.
func packs(t *testing.T, dir string) facts {
	files, err := filepath.Glob(filepath.Join(dir, ".cache", "*", "*", "*.pack"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	found := facts{}
	for _, file := range files {
		info, err := os.Stat(file)
		require.NoError(t, err)
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		found[file] = fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.ModTime(), digest.FromBytes(content))
	}
	return found
}
