//go:build linux

package stage

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The paths are spelled out because nodes hold files that earlier versions wrote under them.
func TestRemoveTakesOnlyRecordedFilesAndTheirPartialCopies(t *testing.T) {
	const dir = "/var/lib/rancher/rke2/agent/images/"
	root := t.TempDir()
	require.NoError(t, os.MkdirAll(root+dir, 0o755))
	for name, text := range map[string]string{
		"/var/lib/rancher/rke2/agent/isotool-staged": dir + "a.tar.zst\n" + dir + "a.txt\n/var/lib/rancher/foreign.txt\n",
		dir + "a.tar.zst":   "",
		dir + "a.txt.part":  "",
		dir + "foreign.txt": "",
	} {
		require.NoError(t, os.WriteFile(root+name, []byte(text), 0o644))
	}
	removed, err := Remove(root)
	require.NoError(t, err)
	assert.Equal(t, []string{dir + "a.txt.part", dir + "a.tar.zst"}, removed)
	left, err := filepath.Glob(root + dir + "*")
	require.NoError(t, err)
	assert.Equal(t, []string{root + dir + "foreign.txt"}, left)
}
