package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func listedPaths(t *testing.T, args ...string) (paths []string) {
	t.Helper()
	got := runIsotool(t, append([]string{"ls", "-o", "json"}, args...)...)
	require.Equal(t, cli.ExitDone, got.code, got.stderr)
	var files []listedFile
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &files))
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	return paths
}

func TestLsCatAndExtractAgree(t *testing.T) {
	iso, dir := repotest.SampleISO(), filepath.Join(t.TempDir(), "out")
	_, release := repotest.Sample()
	assert.Equal(t, []string{"bundle", "harvester-release.yaml", "rootfs.squashfs"}, listedPaths(t, iso))
	assert.Equal(t, []string{"bundle/metadata.yaml"}, listedPaths(t, iso, "/bundle//metadata.yaml"))
	assert.Regexp(t, `-rw-r--r-- +8.0 KiB .* rootfs.squashfs`, runIsotool(t, "ls", iso).stdout)

	require.Equal(t, cli.ExitDone, runIsotool(t, "extract", iso, dir, "./bundle/").code)
	assert.Equal(t, listedPaths(t, iso, "bundle", "-R"), listedPaths(t, dir, "bundle", "-R"))
	assert.Equal(t, []string{"bundle"}, listedPaths(t, dir))

	list := release.Archives[0].ListPath()
	want := string(release.Tree()[list])
	assert.Equal(t, want, runIsotool(t, "cat", iso, list).stdout)
	extracted, err := os.ReadFile(filepath.Join(dir, list))
	require.NoError(t, err)
	assert.Equal(t, want, string(extracted))
}

func TestWrongPathGetsOneLine(t *testing.T) {
	iso := repotest.SampleISO()
	for _, args := range [][]string{{"ls", iso, "nope"}, {"cat", iso, "nope"}, {"cat", iso, "bundle"}, {"extract", iso, t.TempDir(), "nope"}} {
		got := runIsotool(t, args...)
		assert.Equal(t, cli.ExitFailed, got.code)
		assert.Regexp(t, `^isotool: \S+\.iso: .*"(nope|bundle)".*; 'isotool ls -R' lists its files\n$`, got.stderr)
	}
}
