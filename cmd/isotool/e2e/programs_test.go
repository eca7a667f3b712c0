//go:build integration

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
)

func TestServeOffersWhatItRunsAfterAnUpdate(t *testing.T) {
	installed := filepath.Join(t.TempDir(), "isotool")
	harness.Run(t, "cp", harness.Isotool, installed)
	cmd := harness.ServeCommand(t, hopRelease("v1.8.0", "v1.7.0", runtime.GOARCH).Dir(t))
	cmd.Path = installed
	server := harness.StartServe(t, cmd)
	assert.NotContains(t, server.Output(), "--program")
	require.NoError(t, os.Rename(harness.WriteFile(t, installed+".new", "another build"), installed))

	original, err := os.ReadFile(harness.Isotool)
	require.NoError(t, err)
	want := digest.FromBytes(original)
	assert.Contains(t, harness.Run(t, "curl", "-fsS", server.URL+"/api/v1/programs"), want.String())
	assert.Equal(t, want, digest.FromString(harness.Run(t, "curl", "-fsS", server.URL+"/programs/isotool-linux-"+runtime.GOARCH)))
}

func TestServeSaysWhichProgramTheNodesLack(t *testing.T) {
	other := map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	release := hopRelease("v1.8.0", "v1.7.0", other).Dir(t)
	assert.Regexp(t, "upgrade-repo-linux-"+other+".tar.gz.*--program", harness.Serve(t, release).Output())
	assert.NotContains(t, harness.Serve(t, release, "--program", testkit.TinyIsotool{Architecture: other}.Build(t)).Output(), "--program")
}
