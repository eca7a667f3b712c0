//go:build integration || bench

package harness

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
)

// Made is one release that testdata/make-iso.py wrote. That script shares no code with the
// project, and uses the real xorriso and zstd.
type Made struct {
	ISO string
	// Tree is the directory that the ISO was mastered from.
	Tree      string
	truthFile string
}

// TrueImage is what make-iso.py knows about an image.
type TrueImage struct {
	Archive string          `json:"archive"`
	Group   string          `json:"group"`
	ID      digest.Digest   `json:"id"`
	DiffIDs []digest.Digest `json:"diffIDs"`
	Sizes   []int64         `json:"sizes"`
}

// MakeISOs runs make-iso.py with args into dir, unless dir holds its result already.
func MakeISOs(t testing.TB, dir string, args ...string) (v171, v180 Made) {
	t.Helper()
	made := func(version string) Made {
		return Made{filepath.Join(dir, "harvester-"+version+"-amd64.iso"), filepath.Join(dir, version), filepath.Join(dir, version+".json")}
	}
	v171, v180 = made("v1.7.1"), made("v1.8.0")
	// The script removes its layers folder last, so that folder marks an interrupted run.
	_, isoErr := os.Stat(v180.ISO)
	if _, layersErr := os.Stat(filepath.Join(dir, "layers")); isoErr != nil || layersErr == nil {
		Run(t, "python3", slices.Concat([]string{testkit.Path("testdata/make-iso.py"), dir}, args)...)
	}
	return v171, v180
}

// Truth returns the release's images by name.
func (m Made) Truth(t testing.TB) (images map[string]TrueImage) {
	t.Helper()
	text, err := os.ReadFile(m.truthFile)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &images))
	return images
}
