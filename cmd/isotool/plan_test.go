package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

func savedAs(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func sampleRepoURL(t *testing.T, extras ...string) string {
	t.Helper()
	source, err := isotool.Open(t.Context(), repotest.SampleISO(), isotool.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, source.Close()) })
	release, err := repo.ReadRelease(source)
	require.NoError(t, err)
	handler, err := server.New(server.Config{Releases: []server.Release{{Release: release}}, Extras: extras, CacheDir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, handler.Close()) })
	listening := httptest.NewServer(handler)
	t.Cleanup(listening.Close)
	return listening.URL
}

func TestDiffTakesEveryKindOfSource(t *testing.T) {
	old, release := repotest.Sample()
	url, iso, oldDir := sampleRepoURL(t), repotest.SampleISO(), old.Dir(t)
	oldList := savedAs(t, "old", "\ufeff"+strings.ReplaceAll(strings.Join(old.Names(), "\r\n"), "docker.io/", ""))
	for _, c := range []struct {
		from, to  string
		withBytes bool
	}{
		{oldDir, iso, true},
		{oldDir, url + "/harvester-iso/", true},
		{oldDir, url + "/iso/" + filepath.Base(iso), true},
		{"v1.7.1", iso, false},
		{"1.7.1", url, false},
		{oldList, savedAs(t, "new.txt", strings.Join(release.Names(), "\n")), false},
		{url + "/harvester-iso/bundle/harvester/images-lists-archive/v1.7.1/image_list_all.txt", iso, false},
	} {
		got := runIsotool(t, "diff", c.from, c.to, "-o", "json", "--cache-dir", t.TempDir())
		require.Equal(t, 0, got.code, got.stderr)
		var diff api.Diff
		require.NoError(t, json.Unmarshal([]byte(got.stdout), &diff))
		assert.Equal(t, []string{"docker.io/library/alpine:3", "docker.io/rancher/mirrored-pause:3.6", "docker.io/rancher/shell:v0.5.0"}, diff.Kept, c)
		assert.Len(t, diff.Cleanup, 5, c)
		assert.Len(t, diff.Retained, 2, c)
		assert.Equal(t, c.withBytes, diff.Bytes != nil, c)
	}
	text := runIsotool(t, "diff", oldDir, iso, "--no-bytes").stdout
	assert.Regexp(t, `kubernetes +v1.34.3\+rke2r3 +v1.35.2\+rke2r1`, text)
	assert.Regexp(t, `retagged +docker.io/longhornio/longhorn-engine +v1.10.1 \(retained\) +v1.11.1`, text)
	assert.Regexp(t, `removed +docker.io/rancher/kubectl +v1.33.1`, text)
}

func TestDiffRefusals(t *testing.T) {
	_, netInstall := repotest.Sample()
	netInstall.Archives = []repotest.Archive{{Name: "harvester-repo-images-v1.8.0", Images: netInstall.Archives[0].Images[:1]}}
	iso := repotest.SampleISO()
	for cause, args := range map[string][]string{
		"ISO or a list file": {"v1.7.0", iso},
		"net-install":        {"v1.7.1", netInstall.Dir(t)},
		"bad.txt: line 2":    {savedAs(t, "bad.txt", "alpine\nnot a name\n"), iso},
		"names no image":     {iso, savedAs(t, "empty.txt", "# nothing\n")},
		"absent.txt":         {"absent.txt", iso},
	} {
		got := runIsotool(t, append([]string{"diff"}, args...)...)
		assert.Equal(t, 1, got.code, cause)
		assert.Contains(t, got.stderr, cause)
	}
}

func TestCheckNamesTheRule(t *testing.T) {
	for rule, args := range map[string][]string{
		"upgrade":       {"--from", "v1.7.1", "--arch", "amd64"},
		"below-minimum": {"--from", "v1.6.1"},
		"architecture":  {"--from", "v1.7.1", "--arch", "aarch64"},
	} {
		got := runIsotool(t, append([]string{"check", repotest.SampleISO()}, args...)...)
		assert.Contains(t, got.stdout, "(rule "+rule+")")
		assert.Equal(t, map[bool]int{true: 0, false: 3}[rule == "upgrade"], got.code, rule)
	}
	assert.Equal(t, 2, runIsotool(t, "check", repotest.SampleISO()).code)
}

func TestCheckWorkloads(t *testing.T) {
	dump := savedAs(t, "dump.json", `{"kind": "Pod", "metadata": {"name": "web"},
		"spec": {"containers": [{"image": "rancher/shell:v0.5.0"}, {"image": "corp.example/app:v1"}]}}`)
	check := []string{"check", repotest.SampleISO(), "--workloads", dump, "--cache-dir", t.TempDir(), "-o", "json"}
	got := runIsotool(t, check...)
	assert.Equal(t, 3, got.code)
	assert.JSONEq(t, `{"workloadImages": 2, "lookedAt": {"Pod": 1}, "missing": [{"name": "corp.example/app:v1", "usedBy": ["Pod web"]}]}`, got.stdout)

	extra := repotest.Archive{Images: []repotest.Image{{Name: "corp.example/app:v1", Architecture: "amd64", Layers: []repotest.Layer{repotest.NewLayer(1, 100)}}}}
	got = runIsotool(t, append(check, "--extra", savedAs(t, "app.tar", string(extra.Tar())))...)
	assert.Equal(t, 0, got.code, got.stderr)
	assert.JSONEq(t, `{"workloadImages": 2, "lookedAt": {"Pod": 1}, "missing": []}`, got.stdout)
}

const fleetController = `kind: Deployment
metadata: {name: fleet-controller, namespace: cattle-fleet-system}
spec: {template: {spec: {containers: [{image: rancher/fleet:v0.14.1}]}}}
`

func TestCheckWorkloadsSetsTheRunningReleaseApart(t *testing.T) {
	dump := savedAs(t, "dump.yaml", fleetController)
	got := runIsotool(t, "check", repotest.SampleISO(), "--cache-dir", t.TempDir(), "--workloads", dump, "--from", "v1.7.1")
	assert.Equal(t, 0, got.code, got.stderr)
	assert.Contains(t, got.stdout, "Not counted: 1 image of v1.7.1")

	got = runIsotool(t, "check", repotest.SampleISO(), "--cache-dir", t.TempDir(), "--workloads", dump, "--from", "v1.7.0")
	assert.Equal(t, 3, got.code)
	assert.Contains(t, got.stderr, "no image list for v1.7.0")
}

// failingProxy passes requests on to a repo, and answers those that match with a status.
func failingProxy(t *testing.T, repoURL string, status int, matches func(*http.Request) bool) string {
	target, err := url.Parse(repoURL)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if matches(r) {
			http.Error(w, "the proxy failed", status)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func route(suffix string) func(*http.Request) bool {
	return func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, suffix) }
}

func TestCheckDoesNotTakeAFailedReadForAVerdict(t *testing.T) {
	dump := savedAs(t, "dump.yaml", fleetController)
	repoURL := sampleRepoURL(t)
	_, unreadable := repotest.Sample()
	unreadable.Earlier["v1.7.1"] = []string{"not a name"}
	for cause, source := range map[string]string{
		"502":    failingProxy(t, repoURL, http.StatusBadGateway, route("/diff")),
		"404":    failingProxy(t, repoURL, http.StatusNotFound, route("/diff")),
		"line 1": unreadable.Dir(t),
	} {
		got := runIsotool(t, "check", source, "--cache-dir", t.TempDir(), "--workloads", dump, "--from", "v1.7.1")
		assert.Equal(t, 1, got.code, cause)
		assert.Contains(t, got.stderr, cause)
		assert.Empty(t, got.stdout, cause)
	}
	assert.Equal(t, 0, runIsotool(t, "check", repoURL, "--cache-dir", t.TempDir(), "--workloads", dump, "--from", "v1.7.1").code)
	unlisted := runIsotool(t, "check", repoURL, "--cache-dir", t.TempDir(), "--workloads", dump, "--from", "v1.7.0")
	assert.Equal(t, 3, unlisted.code)
	assert.Contains(t, unlisted.stderr, "no image list for v1.7.0")
}

func TestDiffComparesNamesOnlyForADamagedArchiveButNotForAFailedRead(t *testing.T) {
	old, damaged := repotest.Sample()
	oldDir, cache := old.Dir(t), t.TempDir()
	got := runIsotool(t, "diff", oldDir, failingProxy(t, sampleRepoURL(t), http.StatusForbidden, route("/images")), "--cache-dir", cache)
	assert.Equal(t, 1, got.code)
	assert.Contains(t, got.stderr, "403")
	assert.Empty(t, got.stdout)

	damaged.Files = map[string][]byte{damaged.Archives[0].Path(): []byte("not an archive")}
	got = runIsotool(t, "diff", oldDir, damaged.Dir(t), "--cache-dir", cache)
	assert.Equal(t, 0, got.code)
	assert.Contains(t, got.stderr, "comparing names only")
}

func TestNodeVerbsCheckTheirUsageFirst(t *testing.T) {
	if runtime.GOOS != "linux" {
		assert.Contains(t, runIsotool(t, "preload").stderr, "run the Linux isotool")
		return
	}
	for _, line := range []string{
		"preload", "preload --repo host:8080", "preload --unpin --pin", "preload --unstage", "preload --pin-image A",
		"preload --repo http://127.0.0.1 --limit-rate 1,5M", "preload --repo http://127.0.0.1 --threshold 0", "audit",
		"cleanup --repo http://127.0.0.1", "cleanup --from v1.7.1", "cleanup --plan p --from v1.7.1", "cleanup --plan p --keep A",
	} {
		got := runIsotool(t, append(strings.Fields(line), "--containerd", filepath.Join(t.TempDir(), "absent.sock"))...)
		assert.Equal(t, 2, got.code, "%s: %s", line, got.stderr)
	}
}
