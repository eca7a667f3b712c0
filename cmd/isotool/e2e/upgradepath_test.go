//go:build integration

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/browser"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

var sharedLayer = repotest.NewLayer(0, 8<<10)

// hopRelease has one layer that every release has, and one of its own.
func hopRelease(version, minimum, architecture string) repotest.Release {
	own := repotest.Tar(repotest.File{Path: version, Data: repotest.Noise(1, 4<<10)})
	return repotest.Release{Version: version, MinUpgradable: minimum, Archives: []repotest.Archive{
		{Name: "harvester-images-" + version, Images: []repotest.Image{
			{Name: "docker.io/rancher/harvester:" + version, Architecture: architecture, Layers: []repotest.Layer{sharedLayer, own}},
		}},
		{Name: "rke2-images.linux-" + architecture + "-v1.35.2-rke2r1", Group: "rke2", Images: []repotest.Image{
			{Name: "docker.io/rancher/mirrored-pause:3.6", Architecture: architecture, Layers: []repotest.Layer{sharedLayer}},
		}},
	}}
}

// isoFolder names each ISO by its place in the list, so that a name says nothing of its version.
func isoFolder(t *testing.T, releases ...repotest.Release) string {
	folder := t.TempDir()
	for i, release := range releases {
		require.NoError(t, release.WriteISO(filepath.Join(folder, fmt.Sprintf("%d.iso", i))))
	}
	return folder
}

type checked struct {
	code           int
	stdout, stderr string
}

func runCheck(t *testing.T, args ...string) checked {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(harness.Isotool, slices.Concat([]string{"check", "--cache-dir", t.TempDir()}, args)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		require.NoError(t, err)
	}
	return checked{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func checkWay(t *testing.T, code int, args ...string) (path api.UpgradePath, stderr string) {
	t.Helper()
	got := runCheck(t, append(args, "-o", "json")...)
	require.Equal(t, code, got.code, got.stderr)
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &path))
	return path, got.stderr
}

func TestWholeWayAgreesInFolderMirrorAPIAndPage(t *testing.T) {
	folder := isoFolder(t, hopRelease("v1.7.0", "v1.6.0", "amd64"), hopRelease("v1.8.0", "v1.7.0", "amd64"),
		hopRelease("v1.6.1", "v1.5.0", "amd64"), hopRelease("v1.7.1", "v1.6.0", "amd64"))
	server := harness.Serve(t, folder)
	server.AwaitOK(t, "/readyz/registry")
	proxy := httptest.NewServer(http.StripPrefix("/mirror", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Address})))
	t.Cleanup(proxy.Close)
	mirror := proxy.URL + "/mirror"
	client, err := repo.NewClient(mirror, nil)
	require.NoError(t, err)
	tab := browser.Open(t)

	for _, c := range []struct {
		from string
		code int
		path []string
	}{
		{"v1.4.3", cli.ExitNo, []string{"v1.5.2", "v1.6.1", "v1.7.1", "v1.8.0"}},
		{"v1.5.1", 0, []string{"v1.6.1", "v1.7.1", "v1.8.0"}},
	} {
		var answer api.UpgradePath
		require.NoError(t, client.Get(t.Context(), "upgrade-path?from="+c.from, &answer))
		require.Equal(t, c.path, answer.Path)
		onMirror, _ := checkWay(t, c.code, mirror+"/", "--from", c.from)
		assert.Equal(t, answer, onMirror)

		inFolder, stderr := checkWay(t, c.code, folder, "--from", c.from)
		assert.Equal(t, c.code != 0, strings.Contains(stderr, "get the full ISO of v1.5.2"), stderr)
		require.Len(t, inFolder.Hops, len(answer.Hops))
		for i := range inFolder.Hops {
			inFolder.Hops[i].Source = answer.Hops[i].Source
		}
		assert.Equal(t, []api.LeftOut{{Source: filepath.Join(folder, "0.iso"), Reason: "the way does not need v1.7.0"}}, inFolder.Unused)
		inFolder.Unused = answer.Unused
		assert.Equal(t, answer, inFolder)

		last := answer.Hops[len(answer.Hops)-1]
		require.NotNil(t, last.Layers, last.BytesUnknown)
		newest := hopRelease("v1.8.0", "v1.7.0", "amd64")
		assert.EqualValues(t, len(newest.Archives[0].Bytes())+len(newest.Archives[1].Bytes()), last.ArchiveBytes)
		assert.EqualValues(t, len(newest.Images()[0].Layers[1]), last.Layers.AddedUnpacked)

		text := runCheck(t, folder, "--from", c.from).stdout
		tab.Do(chromedp.Navigate(mirror + "/#/changes/" + c.from))
		tab.Await(card("The whole way"), answer.Summary)
		shown := tab.Texts(".hops > li")
		require.Len(t, shown, len(answer.Hops))
		for i, hop := range answer.Hops {
			assert.Contains(t, shown[i], hop.From+" to "+hop.To)
			assert.Equal(t, !hop.Available, strings.Contains(shown[i], "Missing"), shown[i])
			if hop.Layers != nil {
				for _, size := range []int64{hop.ArchiveBytes, hop.Layers.Added, hop.Layers.AddedUnpacked} {
					assert.Contains(t, shown[i], fmt.Sprintf("%.1f KiB", float64(size)/1024))
					assert.Contains(t, text, cli.Bytes(size))
				}
			}
			facts := []string{hop.BytesUnknown}
			require.NotEmpty(t, hop.Traps)
			for _, trap := range hop.Traps {
				facts = append(facts, trap.Message)
			}
			for _, fact := range facts {
				assert.Contains(t, shown[i], fact)
				assert.Contains(t, text, fact)
			}
		}
	}
	tab.Click(".hops > li:first-child b a")
	tab.Await("header", "Harvester v1.6.1")

	t.Run("one release of the mirror gives the one verdict", func(t *testing.T) {
		got := runCheck(t, mirror+"/releases/v1.8.0", "--from", "v1.6.1", "-o", "json")
		assert.Equal(t, cli.ExitNo, got.code)
		assert.JSONEq(t, runCheck(t, filepath.Join(folder, "1.iso"), "--from", "v1.6.1", "-o", "json").stdout, got.stdout)
		assert.NotContains(t, got.stdout, `"path"`)
	})
	t.Run("workloads", func(t *testing.T) {
		pod := harness.WriteFile(t, filepath.Join(t.TempDir(), "pod.yaml"),
			"apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {containers: [{name: c, image: example.org/app:1}]}\n")
		got := runCheck(t, mirror, "--from", "v1.7.1", "--workloads", pod)
		assert.Equal(t, cli.ExitNo, got.code, got.stderr)
		assert.Contains(t, got.stdout, "example.org/app:1")
		got = runCheck(t, folder, "--from", "v1.7.1", "--workloads", pod)
		assert.Equal(t, cli.ExitUsage, got.code)
		assert.Contains(t, got.stderr, "give one of them")
	})
}

func TestWholeWayPassesOverNoISOInSilence(t *testing.T) {
	damaged := hopRelease("v1.7.1", "v1.6.0", "amd64")
	archive := damaged.Archives[0].Bytes()
	clear(archive[len(archive)/2:])
	damaged.Files = map[string][]byte{damaged.Archives[0].Path(): archive}
	folder := isoFolder(t, hopRelease("v1.7.0", "v1.6.0", "amd64"), damaged, hopRelease("v1.8.0", "v1.7.0", "amd64"), hopRelease("v1.8.1", "v1.7.0", "arm64"))
	args := []string{folder, "--from", "v1.6.1", "--arch", "amd64"}

	path, stderr := checkWay(t, 0, args...)
	assert.Equal(t, []string{"v1.7.0", "v1.8.0"}, path.Path)
	assert.Contains(t, stderr, "1.iso cannot be used")
	assert.Contains(t, stderr, "3.iso is left out, since it is for arm64")

	cache := filepath.Join(t.TempDir(), "cache")
	path, _ = checkWay(t, 0, append(args, "--no-bytes", "--cache-dir", cache)...)
	assert.Equal(t, "v1.7.1 was not indexed: indexing is turned off", path.Hops[1].BytesUnknown)
	assert.NoDirExists(t, cache)

	whole, err := os.ReadFile(filepath.Join(folder, "2.iso"))
	require.NoError(t, err)
	firstArchive := bytes.Index(whole, hopRelease("v1.8.0", "v1.7.0", "amd64").Archives[0].Bytes())
	require.Positive(t, firstArchive)
	cut := harness.WriteFile(t, filepath.Join(folder, "cut.ISO"), string(whole[:firstArchive+100]))
	page := harness.WriteFile(t, filepath.Join(folder, "page.iso"), "<html>Please log in</html>")
	link := filepath.Join(folder, "unmounted.iso")
	require.NoError(t, os.Symlink("absent", link))
	harness.WriteFile(t, filepath.Join(folder, "._2.iso"), "macOS keeps attributes here")
	path, stderr = checkWay(t, cli.ExitFailed, args...)
	require.Len(t, path.Unreadable, 3)
	text := runCheck(t, args...).stdout
	for i, file := range []string{cut, page, link} {
		assert.Equal(t, file, path.Unreadable[i].Source)
		assert.Contains(t, stderr, file)
		assert.Contains(t, text, path.Unreadable[i].Reason)
	}

	got := runCheck(t, filepath.Dir(harness.WriteFile(t, filepath.Join(t.TempDir(), "empty.iso"), "")), "--from", "v1.6.1")
	assert.Equal(t, cli.ExitFailed, got.code)
	assert.Contains(t, got.stderr, "empty.iso")
}

// The lists and two of the release files are Harvester's own. The images have no real content.
func TestWholeWayOverRealReleases(t *testing.T) {
	lists := testkit.UpstreamDataOrSkip(t, "lists")
	var releases []repotest.Release
	for version, minimum := range map[string]string{"v1.4.3": "v1.4.1", "v1.5.1": "v1.4.2", "v1.5.2": "", "v1.6.1": "v1.5.0", "v1.7.0": "", "v1.7.1": "v1.6.0", "v1.8.0": "v1.7.0"} {
		release := repotest.Release{Version: version, MinUpgradable: minimum}
		if minimum == "" {
			text, err := os.ReadFile(filepath.Join(lists, "release-yaml", "harvester-release-"+version+".yaml"))
			require.NoError(t, err)
			release.Files = map[string][]byte{"harvester-release.yaml": text}
		}
		files, err := filepath.Glob(filepath.Join(lists, "releases", version, "*-images*.txt"))
		require.NoError(t, err)
		require.Len(t, files, 6)
		for _, file := range files {
			archive := repotest.Archive{Name: strings.TrimSuffix(filepath.Base(file), ".txt")}
			if strings.HasPrefix(archive.Name, "rke2") {
				archive.Group = "rke2"
			}
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			for name := range strings.FieldsSeq(string(text)) {
				archive.Images = append(archive.Images, repotest.Image{Name: name, Architecture: "amd64", Layers: []repotest.Layer{repotest.Tar(repotest.File{Path: "name", Data: []byte(name)})}})
			}
			release.Archives = append(release.Archives, archive)
		}
		releases = append(releases, release)
	}
	folder := isoFolder(t, releases...)

	path, stderr := checkWay(t, 0, folder, "--from", "v1.4.3")
	assert.Empty(t, stderr)
	assert.Equal(t, []string{"v1.5.2", "v1.6.1", "v1.7.1", "v1.8.0"}, path.Path)
	names := map[string][]string{}
	for _, release := range releases {
		names[release.Version] = release.Names()
	}
	layerSize := len(releases[0].Images()[0].Layers[0])
	for _, hop := range path.Hops {
		added := slices.DeleteFunc(slices.Clone(names[hop.To]), func(name string) bool { return slices.Contains(names[hop.From], name) })
		require.NotNil(t, hop.Layers, hop.BytesUnknown)
		assert.EqualValues(t, len(added)*layerSize, hop.Layers.AddedUnpacked, hop.To)
	}

	path, _ = checkWay(t, cli.ExitNo, folder, "--from", "v1.3.2", "--no-bytes")
	assert.Equal(t, []string{"v1.4.0", "v1.4.1", "v1.4.3", "v1.5.2", "v1.6.1", "v1.7.1", "v1.8.0"}, path.Path)
	assert.Regexp(t, "2 releases are missing: .*v1.4.0.*v1.4.1", path.Summary)
}
