package main

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

func resultOf[T any](t *testing.T, args ...string) (result T) {
	t.Helper()
	got := runIsotool(t, append(args, "-o", "json")...)
	require.Equal(t, 0, got.code, got.stderr)
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &result))
	return result
}

func TestInspectDecodesNoArchive(t *testing.T) {
	_, release := repotest.Sample()
	rke2 := release.Archives[2]
	release.Files = map[string][]byte{rke2.Path(): []byte("junk")}
	dir := release.Dir(t)
	got := resultOf[api.Release](t, "inspect", dir)
	assert.Equal(t, "1234e56", got.Release["installer"])
	assert.Equal(t, []string{"amd64", "full", "v1.7.1"}, append([]string{got.Architecture, string(got.Kind)}, got.UpgradeFrom...))
	assert.Equal(t, api.Archive{Group: "rke2", Path: rke2.Path(), List: rke2.ListPath(), Size: 4, Images: rke2.Names()}, got.Archives[2])

	images := runIsotool(t, "images", dir, "--cache-dir", t.TempDir())
	assert.Equal(t, 3, images.code)
	assert.Contains(t, images.stderr, rke2.Path()+" is damaged")
	assert.Regexp(t, `mirrored-pause:3.6 +unavailable`, images.stdout)
	assert.Contains(t, images.stdout, release.Images()[0].ID().Encoded()[:12])
}

func TestCacheShowsAndPrunes(t *testing.T) {
	old, _ := repotest.Sample()
	dir := "--cache-dir=" + t.TempDir()
	for _, source := range []string{old.Dir(t), repotest.SampleISO()} {
		require.True(t, resultOf[api.Images](t, "images", source, dir).Complete)
	}
	stored := resultOf[cacheReport](t, "cache", dir)
	require.Len(t, stored.Entries, 8)
	require.NoError(t, os.Truncate(filepath.Join(stored.Dir, "v1", stored.Entries[7].Key+".pack"), 10))

	assert.Len(t, resultOf[cacheReport](t, "cache", "prune", dir, "--all", "--dry-run").Entries, 8)
	assert.Len(t, resultOf[cacheReport](t, "cache", "prune", dir).Entries, 1, "only the damaged one")
	assert.Len(t, resultOf[cacheReport](t, "cache", "prune", dir, "1.7.1").Entries, 4)
	assert.Equal(t, stored.Entries[4:7], resultOf[cacheReport](t, "cache", dir).Entries)
}

func TestServeRefusesBadInputInOneLine(t *testing.T) {
	dir, sample := t.TempDir(), repotest.SampleISO()
	iso, err := os.ReadFile(sample)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "cut.iso"), iso[:200_000], 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "page.iso"), []byte("<!DOCTYPE html><title>Sign in</title>"), 0o644))
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	wrongSum := strings.Repeat("0", 128)
	_, unpacked := repotest.Sample()

	for _, c := range []struct {
		args    []string
		code    int
		message string
	}{
		{[]string{filepath.Join(dir, "cut.iso")}, 1, `cut.iso: .*200,?000.*needs`},
		{[]string{filepath.Join(dir, "page.iso")}, 1, `page.iso: .*(HTML|web page)`},
		{[]string{t.TempDir()}, 1, `not a Harvester ISO`},
		{[]string{sample, "--listen", taken.Addr().String()}, 1, `already in use.*--listen`},
		{[]string{sample, "--extra", filepath.Join(dir, "absent.tar")}, 1, `absent.tar`},
		{[]string{sample, "--sha512", wrongSum, "--index", "lazy"}, 3, wrongSum},
		{[]string{sample, sample, "--sha512", wrongSum}, 2, `one sum for several.*--sha512`},
		{[]string{unpacked.Dir(t), "--sha512", wrongSum}, 2, `has no checksum.*drop --sha512`},
		{[]string{sample, "--if-match", "x"}, 2, `must be a URL.*--if-match`},
		{[]string{sample, "--layers", "gzip"}, 2, `zstd or original`},
		{[]string{sample, "--tls-cert", "x"}, 2, `tls-key`},
	} {
		if !slices.Contains(c.args, "--listen") {
			c.args = append(c.args, "--listen", "127.0.0.1:0")
		}
		got := runIsotool(t, append([]string{"serve", "--cache-dir", t.TempDir()}, c.args...)...)
		assert.Equal(t, c.code, got.code, c.args)
		assert.Regexp(t, `^isotool: .*`+c.message+`.*\n$`, got.stderr)
	}
}
