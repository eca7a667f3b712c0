//go:build integration

package deploy_test

import (
	"debug/elf"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// Other platforms and -trimpath would each compile Kubernetes again, so they are left out.
func TestReleaseForThisMachine(t *testing.T) {
	chart, app := chartVersions(t)
	dist, elsewhere := t.TempDir(), t.TempDir()
	run(t, "make", "-C", "..", "release", "DIST="+dist, "VERSION="+app, "ARCHES="+runtime.GOARCH, "DESKTOPS=", "BUILD_FLAGS=")

	archive := "upgrade-repo-linux-" + runtime.GOARCH + ".tar.gz"
	checked := run(t, "env", "-C", dist, "sha256sum", "--check", "SHA256SUMS")
	for _, file := range []string{archive, "upgrade-repo-image-" + runtime.GOARCH + ".tar", "upgrade-repo-" + chart + ".tgz", "install.yaml"} {
		assert.Contains(t, checked, file+": OK")
	}

	run(t, "tar", "-C", elsewhere, "-xf", filepath.Join(dist, archive))
	assert.FileExists(t, filepath.Join(elsewhere, "upgrade-repo.service"))
	for _, program := range []string{"isotool", "upgrade-manager"} {
		file, err := elf.Open(filepath.Join(elsewhere, program))
		require.NoError(t, err)
		assert.False(t, slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }), "%s is not static", program)
		require.NoError(t, file.Close())
		assert.Contains(t, run(t, filepath.Join(elsewhere, program), "--version"), app)
	}

	run(t, "cp", repotest.SampleISO(), filepath.Join(elsewhere, "harvester.iso"))
	response, err := http.Get(serve(t, elsewhere) + "/harvester-iso/harvester-release.yaml")
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Contains(t, string(body), "harvester: v1.8.0")
}

func TestReleaseRefusesATagThatTheChartDoesNotName(t *testing.T) {
	out, err := exec.Command("make", "-C", "..", "release", "DIST="+t.TempDir(), "VERSION=v99.0.0").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(out), "not v99.0.0")
}

// serve runs the isotool in dir on the ISO beside it, and returns the URL that it prints.
func serve(t *testing.T, dir string) string {
	t.Helper()
	cmd := exec.Command("./isotool", "serve", "harvester.iso", "--listen", "127.0.0.1:0", "--cache-dir", "cache")
	cmd.Dir = dir
	return harness.StartServe(t, cmd).URL
}
