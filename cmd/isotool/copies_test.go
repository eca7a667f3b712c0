//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/ocilayout"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func TestCheckReadsEachCopyOfAnExtra(t *testing.T) {
	layer := repotest.NewLayer(1, 400_000)
	layout := ocilayout.New(t)
	layout.Name(soloImage, layout.Image("amd64", layer))
	largest := ""
	for sum, blob := range layout.Blobs {
		if len(blob) > 10_000 {
			largest = filepath.Join("blobs", "sha256", sum.Encoded())
		}
	}
	archive := repotest.Archive{Images: []repotest.Image{{Name: soloImage, Architecture: "amd64", Layers: []repotest.Layer{layer}}}}
	for kind, extra := range map[string]struct{ path, damaged string }{
		"layout":  {layout.Dir(), largest},
		"archive": {filepath.Join(folderOf(t, map[string][]byte{"a.tar": archive.Tar()}), "a.tar"), ""},
	} {
		t.Run(kind, func(t *testing.T) {
			cache, pod := t.TempDir(), podNaming(t, soloImage)
			check := func(path string) outcome {
				return runIsotool(t, "check", repotest.SampleISO(), "--workloads", pod, "--extra", path, "--cache-dir", cache)
			}
			carry := func() string {
				medium := t.TempDir()
				require.NoError(t, exec.CommandContext(t.Context(), "cp", "-Rp", extra.path, medium).Run())
				return filepath.Join(medium, filepath.Base(extra.path))
			}
			require.Equal(t, cli.ExitDone, check(extra.path).code)

			bad := carry()
			testkit.Rot(t, filepath.Join(bad, extra.damaged))
			got := check(bad)
			assert.NotEqual(t, cli.ExitDone, got.code, "the original's index says nothing about the copy")
			assert.Contains(t, got.stderr, "is damaged")

			cache = t.TempDir()
			require.NotEqual(t, cli.ExitDone, check(bad).code)
			got = check(carry())
			assert.Equal(t, cli.ExitDone, got.code, "the damaged copy's index says nothing about a new one: %s", got.stderr)
		})
	}
}

func TestACacheThatCannotBeWrittenStillFitsACopiedExtra(t *testing.T) {
	extra := filepath.Join(folderOf(t, map[string][]byte{"a.tar": soloArchive("amd64", repotest.FormOCI)}), "a.tar")
	cache, medium := t.TempDir(), t.TempDir()
	args := []string{"check", repotest.SampleISO(), "--workloads", podNaming(t, soloImage), "--cache-dir", cache, "--extra"}
	require.Equal(t, cli.ExitDone, runIsotool(t, append(args, extra)...).code)

	// Permissions do not stop root, but a folder in the place of a lock does.
	locks, err := filepath.Glob(filepath.Join(cache, "v1", "*.lock"))
	require.NoError(t, err)
	require.NotEmpty(t, locks)
	for _, lock := range locks {
		require.NoError(t, os.Remove(lock))
		require.NoError(t, os.Mkdir(lock, 0o755))
	}
	require.NoError(t, exec.CommandContext(t.Context(), "cp", "-p", extra, medium).Run())
	got := runIsotool(t, append(args, filepath.Join(medium, "a.tar"))...)
	assert.Equal(t, cli.ExitDone, got.code, got.stderr)
}
