//go:build compat && integration

package compat

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCRD(t *testing.T) {
	compareFacts(t, func(t *testing.T, v version) facts {
		files, err := filepath.Glob(filepath.Join(v.dir, "deploy/chart/crds/*.yaml"))
		require.NoError(t, err)
		seen := facts{}
		for _, file := range files {
			manifest, err := os.ReadFile(file)
			require.NoError(t, err)
			require.NoError(t, seen.addCRD(manifest), file)
		}
		return seen
	})
}
