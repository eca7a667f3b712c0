//go:build compat

package compat

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// version is the source of a release, or of the tree.
type version struct {
	dir string
}

// eachRelease runs a comparison of the tree with every release.
func eachRelease(t *testing.T, compare func(t *testing.T, released, tree version)) {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	cache := filepath.Join(cmp.Or(os.Getenv("UPGRADE_REPO_TOOLS"), "/var/tmp/upgrade-repo/tools"), "releases")
	for _, commit := range releases {
		t.Run(commit, func(t *testing.T) {
			dir, err := unpack(root, commit, cache)
			require.NoError(t, err)
			compare(t, version{dir}, version{root})
		})
	}
}

// report fails the test with a line for each broken promise.
func report(t *testing.T, breaks []string) {
	t.Helper()
	for _, message := range breaks {
		t.Error(message)
	}
}
