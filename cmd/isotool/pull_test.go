package main

import (
	"io"
	"log"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/ocilayout"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// startOrigin returns the host of an empty registry, for which Docker has no credentials.
func startOrigin(t *testing.T) string {
	t.Setenv("DOCKER_CONFIG", folderOf(t, map[string][]byte{"config.json": []byte("{}")}))
	origin := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(origin.Close)
	return strings.TrimPrefix(origin.URL, "http://")
}

func TestWhatCheckFindsMissingPullCollects(t *testing.T) {
	host, l := startOrigin(t), ocilayout.New(t)
	layer := repotest.NewLayer(1, 900)
	index := l.Upload(host+"/team/app:v1", l.Index(l.Image("arm64", layer), l.Image("amd64", layer)))
	single := l.Upload(host+"/team/solo:latest", l.Image("amd64", layer, repotest.NewLayer(2, 900)))
	pod := podNaming(t, "rancher/shell:v0.5.0", host+"/team/app:v1", host+"/team/app:old@"+index.Digest.String(), host+"/team/solo", host+"/team/solo@"+single.Digest.String())

	for _, platform := range [][]string{nil, {"--platform", "linux/amd64"}} {
		missing, site := filepath.Join(t.TempDir(), "missing.txt"), filepath.Join(t.TempDir(), "site")
		got, result := checkWorkloads(t, repotest.SampleISO(), pod, "--save-missing", missing)
		require.Equal(t, 3, got.code)
		assert.Len(t, result.Missing, 4)
		assert.Contains(t, got.stderr, "isotool pull DIR --list FILE")

		got = runIsotool(t, append([]string{"pull", site, "--list", missing}, platform...)...)
		require.Equal(t, 0, got.code, got.stderr)
		assert.Contains(t, got.stdout, "Pulled and checked 4 images")
		got, result = checkWorkloads(t, repotest.SampleISO(), pod, "--extra", site, "--save-missing", missing)
		assert.Equal(t, 0, got.code, got.stderr)
		assert.Empty(t, result.Warnings)

		// The list is empty now, and that is no fault.
		empty := filepath.Join(t.TempDir(), "site")
		assert.Equal(t, 0, runIsotool(t, "pull", empty, "--list", missing).code)
		got, _ = checkWorkloads(t, repotest.SampleISO(), pod, "--extra", site, "--extra", empty)
		assert.Equal(t, 0, got.code, got.stderr)
	}
}

func TestPullNamesEachFailureAndKeepsTheRest(t *testing.T) {
	host, l, site := startOrigin(t), ocilayout.New(t), t.TempDir()
	l.Upload(host+"/app:arm", l.Image("arm64"))
	l.Upload(host+"/app:v1", l.Image("amd64"))
	l.Upload(host+"/charts/app:1.0.0_up2", l.Chart("app", "1.0.0+up2"))
	list := savedAs(t, "list.txt", "\ufeff# ours\r\ndocker://"+host+"/app:v1\r\n\r\n  oci://"+host+"/charts/app:1.0.0+up2 # the chart\r\n")
	got := runIsotool(t, "pull", site, host+"/app:typo", host+"/app:arm", "--list", list, "--platform", "amd64")
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stdout, "Pulled and checked 2 images")
	assert.Regexp(t, `app:typo: .* 404 .*\n.*app:arm: .* it has linux/arm64; choose what it has with --platform\n.*2 of 4 images failed`, got.stderr)
}

func TestPullChecksItsArgumentsBeforeItWrites(t *testing.T) {
	t.Chdir(t.TempDir())
	name := startOrigin(t) + "/app:v1"
	for cause, args := range map[string][]string{
		"DIR is missing":          {},
		"give an IMAGE or --list": {"site"},
		"give the folder first":   {name, name},
		"lower case":              {"site", name, "Team/App/X"},
		"not a platform":          {"site", name, "--platform", "linux"},
		"not an OCI layout":       {folderOf(t, map[string][]byte{"app.tar": nil}), name},
	} {
		got := runIsotool(t, append([]string{"pull"}, args...)...)
		assert.Equal(t, 2, got.code, cause)
		assert.Contains(t, got.stderr, cause)
	}
	got := runIsotool(t, "pull", "site", "--list", savedAs(t, "list.txt", name+"\n- name: two\n"))
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stderr, "list.txt: line 2")
	assert.NoDirExists(t, "site")
}
