package main

import (
	"crypto/sha512"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// releaseSite publishes the sample ISO as Harvester does, behind a password.
type releaseSite struct {
	dir, url, iso, sum string
	image              []byte
	requests           atomic.Int64
}

func newReleaseSite(t *testing.T) *releaseSite {
	s := &releaseSite{dir: t.TempDir(), iso: filepath.Base(repotest.SampleISO())}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		if user, password, _ := r.BasicAuth(); user != "admin" || password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.FileServer(http.Dir(s.dir)).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	var err error
	s.image, err = os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	s.url, s.sum = server.URL+"/", fmt.Sprintf("%x", sha512.Sum512(s.image))
	s.put(t, s.iso, string(s.image))
	s.put(t, "version.yaml", s.version(s.url+s.iso))
	s.put(t, "sums.sha512", fmt.Sprintf("%x  %s\r\n%s  %s\r\n", sha512.Sum512(nil), strings.Replace(s.iso, ".iso", "-net-install.iso", 1), s.sum, s.iso))
	t.Setenv(cli.UsernameVariable, "admin")
	t.Setenv(cli.PasswordVariable, "hunter2")
	return s
}

func (s *releaseSite) version(isoURL string) string {
	return fmt.Sprintf("apiVersion: harvesterhci.io/v1beta1\nkind: Version\nmetadata: {name: v1.8.0}\nspec: {isoURL: %q, isoChecksum: %q}\n", isoURL, s.sum)
}

func (s *releaseSite) put(t *testing.T, name, content string) string {
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o644))
	return filepath.Join(s.dir, name)
}

func TestFetchTakesEveryFormOfChecksum(t *testing.T) {
	s := newReleaseSite(t)
	for _, args := range [][]string{
		{s.url + "version.yaml"},
		{filepath.Join(s.dir, "version.yaml")},
		{s.url + s.iso, "--sha512", strings.ToUpper(s.sum)},
		{s.url + s.iso, "--sha512", s.url + "sums.sha512"},
		{s.url + s.iso, "--sha512", filepath.Join(s.dir, "sums.sha512")},
		{s.url + s.iso, "--sha512", filepath.Join(s.dir, "version.yaml")},
	} {
		dir := t.TempDir()
		got := runIsotool(t, append([]string{"fetch", args[0], dir}, args[1:]...)...)
		require.Equal(t, cli.ExitDone, got.code, got.stderr)
		assert.Contains(t, got.stdout, "The checksum matches")
		assert.FileExists(t, filepath.Join(dir, s.iso))
	}
	assert.Contains(t, runIsotool(t, "fetch", s.url+s.iso, t.TempDir()).stdout, "authenticity was not checked")
	assert.Equal(t, cli.ExitNo, runIsotool(t, "fetch", s.url+s.iso, t.TempDir(), "--sha512", strings.Repeat("0", 128)).code)
}

func TestFetchRefusesAMalformedChecksumBeforeAnyRequest(t *testing.T) {
	s := newReleaseSite(t)
	for _, sum := range []string{"", s.sum[:64], s.sum[1:] + "g", "absent.sha512", s.put(t, "bad.sha512", "abc  "+s.iso)} {
		for _, location := range []string{s.iso, "version.yaml"} {
			got := runIsotool(t, "fetch", s.url+location, t.TempDir(), "--sha512", sum)
			assert.Equal(t, cli.ExitUsage, got.code, got.stderr)
		}
	}
	assert.Zero(t, s.requests.Load())
}

func TestFetchKeepsCredentialsFromAHostThatADownloadNames(t *testing.T) {
	s, other := newReleaseSite(t), newReleaseSite(t)
	s.put(t, "version.yaml", s.version(other.url+other.iso))
	got := runIsotool(t, "fetch", s.url+"version.yaml", t.TempDir())
	assert.Equal(t, cli.ExitFailed, got.code)
	assert.Contains(t, got.stderr, other.url+other.iso+": the server answered 401")
}

func TestPasswordFromAFileOrTheURLIsNeverShown(t *testing.T) {
	s := newReleaseSite(t)
	t.Setenv(cli.PasswordVariable, "wrong")
	assert.Equal(t, cli.ExitDone, runIsotool(t, "ls", s.url+s.iso, "--password-file", s.put(t, "password", "\ufeffhunter2 \r\n \r\n")).code)
	withPassword := strings.Replace(s.url, "://", "://admin:hunter2@", 1)
	assert.Equal(t, cli.ExitDone, runIsotool(t, "fetch", withPassword+"version.yaml", t.TempDir()).code)
	for _, args := range [][]string{{"ls", withPassword + "nope"}, {"fetch", withPassword + "nope.yaml", t.TempDir()}, {"verify", withPassword + "version.yaml"}} {
		got := runIsotool(t, args...)
		assert.NotEqual(t, cli.ExitDone, got.code)
		assert.NotContains(t, got.stdout+got.stderr, "hunter2")
	}
}

func TestVerifyExitCodesAndReport(t *testing.T) {
	s := newReleaseSite(t)
	wrong, file := strings.Repeat("0", 128), filepath.Join(t.TempDir(), "report")
	for _, test := range []struct {
		source, sum, says string
		code              int
		hashed            bool
	}{
		{s.url + s.iso, s.sum, "matches", cli.ExitDone, true},
		{s.url + s.iso, wrong, "expected " + wrong + ", got " + s.sum, cli.ExitNo, true},
		{s.put(t, "cut.iso", string(s.image[:100_000])), s.sum, "truncated: has 100000 bytes", cli.ExitNo, false},
		{s.url + "absent.iso", s.sum, "404", cli.ExitFailed, false},
		{s.dir, s.sum, "has no checksum", cli.ExitFailed, false},
	} {
		for _, only := range []string{"--checksum-only=true", "--checksum-only=false"} {
			got := runIsotool(t, "verify", test.source, "--sha512", test.sum, only, "--report", file)
			assert.Equal(t, test.code, got.code, got.stderr)
			assert.Contains(t, got.stdout+got.stderr, test.says)
			data, err := os.ReadFile(file)
			require.NoError(t, err)
			var report api.ChecksumReport
			require.NoError(t, json.Unmarshal(data, &report))
			assert.Contains(t, report.Message, test.says)
			assert.Equal(t, test.code == cli.ExitDone, report.Matched)
			assert.Equal(t, test.hashed, report.Actual == s.sum && report.Validator != "" && int(report.Size) == len(s.image))
		}
	}
}

func TestPushDryRunNeedsNeitherRegistryNorIndex(t *testing.T) {
	s, cache := newReleaseSite(t), t.TempDir()
	got := runIsotool(t, "push", repotest.SampleISO(), s.url, "--dry-run", "--cache-dir", cache)
	assert.Contains(t, got.stdout, "create these projects first: library, longhornio, rancher, suse")
	got = runIsotool(t, "push", repotest.SampleISO(), s.url+"hv", "alpine", "--dry-run", "--cache-dir", cache)
	assert.Contains(t, got.stdout, `rewrite: {"^(.*)$": "hv/$1"}`)
	assert.Zero(t, s.requests.Load())
	entries, err := os.ReadDir(cache)
	require.NoError(t, err)
	assert.Empty(t, entries)

	got = runIsotool(t, "push", s.url+s.iso, "harbor.test", "--dry-run")
	assert.Contains(t, got.stderr, "401", "the registry's credentials went to the source")
}

func TestExportToStdoutWritesOnlyTheArchive(t *testing.T) {
	s := newReleaseSite(t)
	iso, file, cache := filepath.Join(s.dir, s.iso), filepath.Join(s.dir, "out.tar"), "--cache-dir="+t.TempDir()
	require.Equal(t, cli.ExitDone, runIsotool(t, "export", iso, file, "alpine", cache).code)
	want, err := os.ReadFile(file)
	require.NoError(t, err)
	got := runIsotool(t, "export", iso, "-", "alpine", cache)
	assert.True(t, string(want) == got.stdout)
	assert.Contains(t, got.stderr, "Exported 1 image")

	assert.Equal(t, cli.ExitNo, runIsotool(t, "export", iso, file, "nope", cache).code)
	assert.Equal(t, cli.ExitUsage, runIsotool(t, "export", iso, iso, cache).code)
}
