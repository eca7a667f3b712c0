//go:build compat

package compat

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// version is the source of a release, or of the tree.
type version struct {
	dir string
	// commit is empty for the tree.
	commit string
}

// eachRelease runs a comparison of the tree with every release.
func eachRelease(t *testing.T, compare func(t *testing.T, released, tree version)) {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	for _, commit := range releases {
		t.Run(commit, func(t *testing.T) {
			dir, err := Source(root, commit)
			require.NoError(t, err)
			compare(t, version{dir: dir, commit: commit}, version{dir: root})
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

// compareFacts observes each release and the tree in the same way, and reports what the tree has lost.
func compareFacts(t *testing.T, observe func(*testing.T, version) facts) {
	eachRelease(t, func(t *testing.T, released, tree version) {
		var was facts
		if !t.Run("released", func(t *testing.T) { was = observe(t, released) }) {
			return
		}
		require.NotEmpty(t, was)
		t.Run("tree", func(t *testing.T) { report(t, lost(was, observe(t, tree))) })
		t.Logf("compared %d facts", len(was))
	})
}
