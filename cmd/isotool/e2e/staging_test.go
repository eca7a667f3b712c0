//go:build integration

package e2e

import (
	"os"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestPreloadReplacesDamagedStagedArchives(t *testing.T) {
	_, release := repotest.Sample()
	rke2 := release.Archives[2]
	n := testNode{harness.StartContainerd(t, harness.Containerd2), t, harness.Serve(t, release.Dir(t)).URL}
	root, whole := t.TempDir(), rke2.Bytes()
	file := filepath.Join(root, rke2Dir, path.Base(rke2.Path()))
	preloadRepairs := func(damage string) {
		t.Helper()
		n.preload("--host-root", root)
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.True(t, string(whole) == string(data), damage)
	}

	harness.WriteFile(t, file+".part", string(make([]byte, 1024)))
	preloadRepairs("a partial copy that a power cut left as zeros")

	flipped := []byte(string(whole))
	flipped[len(flipped)/2] ^= 1
	harness.WriteFile(t, file, string(flipped))
	require.NoError(t, os.Chtimes(file, time.Time{}, time.Now().Add(time.Hour)))
	preloadRepairs("a placed copy of the right size and end, on a node that has every image")

	require.NoError(t, os.Chtimes(file, time.Time{}, time.Now().Add(2*time.Hour)))
	assert.Zero(t, n.preload("--host-root", root).BytesFetched, "a sound copy is only read")
	n.requireClean()
}
