package main

import (
	"bytes"
	"crypto/sha512"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/isofolder"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/ocilayout"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// sampleSums writes a checksum file in which the sample ISO's sum has to be found by its name.
func sampleSums(t *testing.T, name string) string {
	t.Helper()
	image, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	sums := filepath.Join(t.TempDir(), "sums.sha512")
	require.NoError(t, os.WriteFile(sums, fmt.Appendf(nil, "%x  other.iso\n%x  %s\n", sha512.Sum512(nil), sha512.Sum512(image), name), 0o644))
	return sums
}

func TestWhatSplitMakesIsASource(t *testing.T) {
	sums := sampleSums(t, "a.iso")
	for _, test := range []struct{ flags, prefix, first string }{
		{"-d -b 100k", "a.iso.", "a.iso.00"},
		{"-d -b 100k -a 3", "a.iso.", "a.iso.000"},
		{"-d -b 100k -a 1", "a.iso.", "a.iso.0"},
		{"--numeric-suffixes=1 -a 3 -b 100k", "a.iso.", "a.iso.001"},
		{"--numeric-suffixes=8 -a 2 -b 100k", "a.iso.part", "a.iso.part08"},
		{"-d -b 4k", "a.iso-", "a.iso-00"}, // After 89 comes 9000.
		{"-d -n 3", "a.iso", "a.iso00"},
		{"-d -b 100k", "x", "x00"},
	} {
		t.Run(test.flags+" "+test.prefix, func(t *testing.T) {
			dir := t.TempDir()
			output, err := exec.CommandContext(t.Context(), "split", append(strings.Fields(test.flags), repotest.SampleISO(), filepath.Join(dir, test.prefix))...).CombinedOutput()
			require.NoError(t, err, string(output))
			assert.Equal(t, []string{filepath.Join(dir, test.first)}, isofolder.List(dir))
			assert.Empty(t, isofolder.Skipped(dir))

			parts, err := filepath.Glob(filepath.Join(dir, "*"))
			require.NoError(t, err)
			for _, part := range []string{parts[0], parts[len(parts)-1]} {
				args := []string{"verify", part, "--sha512", sums}
				if test.prefix == "x" {
					args = args[:2]
				}
				got := runIsotool(t, args...)
				assert.Equal(t, cli.ExitDone, got.code, got.stderr)
			}

			// The last part holds only padding, except with -n.
			for _, part := range []string{parts[len(parts)-1], parts[len(parts)-2]} {
				require.NoError(t, os.Remove(part))
				got := runIsotool(t, "verify", parts[0])
				assert.Equal(t, cli.ExitNo, got.code)
				assert.Contains(t, got.stderr, "part "+filepath.Base(part)+" is missing")
				assert.NotContains(t, got.stdout, "Download", "the other parts are fine")
			}
		})
	}
}

func TestEveryVerbReadsWhatFetchSplits(t *testing.T) {
	whole, dir := repotest.SampleISO(), t.TempDir()
	origin := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(whole))))
	defer origin.Close()
	name := filepath.Base(whole)
	got := runIsotool(t, "fetch", origin.URL+"/"+name, dir, "--split", "100KiB", "--limit-rate", "50M", "--sha512", sampleSums(t, name))
	require.Equal(t, cli.ExitDone, got.code, got.stderr)
	first := filepath.Join(dir, name+".001")
	assert.Contains(t, got.stdout, first)

	cache := "--cache-dir=" + t.TempDir()
	for _, line := range []string{"ls -R @", "cat @ harvester-release.yaml", "images @ " + cache, "verify @", "diff @ @ " + cache, "check @ --from v1.7.1 " + cache} {
		run := func(source string) outcome {
			got := runIsotool(t, strings.Fields(strings.ReplaceAll(line, "@", source))...)
			return outcome{got.code, strings.ReplaceAll(got.stdout, source, "@"), ""}
		}
		want := run(whole)
		require.NotEmpty(t, want.stdout, line)
		assert.Equal(t, want, run(first), line)
	}
	assert.Contains(t, runIsotool(t, "check", dir, "--from", "v1.7.1", cache).stdout, "v1.8.0")

	for _, flag := range []string{"--split=4", "--split=0", "--limit-rate=20"} {
		got := runIsotool(t, "fetch", origin.URL+"/"+name, dir, flag)
		assert.Equal(t, cli.ExitUsage, got.code, flag)
		assert.Contains(t, got.stderr, "give a unit")
	}
}

func TestAFolderPrefersTheWholeISOToItsParts(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a.iso", "a.iso.001", "a.iso.002", "b.iso.002", "b.iso.004", "c.iso.001.partial", "log1", "log2"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644))
	}
	assert.Equal(t, []string{filepath.Join(dir, "a.iso"), filepath.Join(dir, "b.iso.002")}, isofolder.List(dir))
	skipped := isofolder.Skipped(dir)
	require.Len(t, skipped, 2)
	assert.Contains(t, skipped[0], "a.iso.001 is skipped")
	assert.Contains(t, skipped[1], "finish its download")
}

func TestAMistakenSourceGetsTheNextStep(t *testing.T) {
	split := func(flags ...string) string {
		path := filepath.Join(t.TempDir(), "a.iso")
		require.NoError(t, exec.CommandContext(t.Context(), "split", append(flags, "-b", "100k", repotest.SampleISO(), path+".")...).Run())
		return path
	}
	numbered := split("-d")
	for source, next := range map[string]string{
		numbered:               "its parts are there, so give " + numbered + ".00",
		filepath.Dir(numbered): "one of the ISOs in this folder, such as " + numbered + ".00",
		split() + ".aa":        "with cat",
		ocilayout.New(t).Dir(): "an OCI layout",
		t.TempDir():            "holds no .iso file",
	} {
		for _, verb := range []string{"verify", "inspect"} {
			got := runIsotool(t, verb, source)
			assert.NotEqual(t, cli.ExitDone, got.code)
			assert.Contains(t, got.stderr, next, verb)
			assert.NotRegexp(t, "[Dd]ownload", got.stderr, verb)
		}
	}

	swapped := split("-d")
	for _, move := range [][2]string{{".01", ".x"}, {".02", ".01"}, {".x", ".02"}} {
		require.NoError(t, os.Rename(swapped+move[0], swapped+move[1]))
	}
	for _, flags := range [][]string{nil, {"--checksum-only", "--sha512", sampleSums(t, "a.iso")}} {
		got := runIsotool(t, append([]string{"verify", swapped + ".00"}, flags...)...)
		assert.Equal(t, cli.ExitNo, got.code)
		assert.Contains(t, got.stdout, "in their order")
	}
}

func TestDamageToAnISOsMetadataIsNotBlamedOnItsEncoding(t *testing.T) {
	image, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	release := runIsotool(t, "cat", repotest.SampleISO(), "harvester-release.yaml").stdout
	image = bytes.Replace(image, []byte(release), make([]byte, len(release)), 1)
	got := runIsotool(t, "inspect", filepath.Join(folderOf(t, map[string][]byte{"a.iso": image}), "a.iso"))
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stderr, "is damaged: harvester-release.yaml")
	assert.NotContains(t, got.stderr, "UTF-8")
}
