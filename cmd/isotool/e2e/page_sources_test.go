//go:build integration

package e2e

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/browser"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/ocilayout"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// copySlowly writes the first half of content and then a byte at a time, until pause is called.
func copySlowly(t *testing.T, path string, content []byte) (pause func()) {
	file, err := os.Create(path)
	require.NoError(t, err)
	paused, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		defer file.Close()
		for next, size := 0, len(content)/2; ; next, size = next+size, 1 {
			_, err := file.Write(content[next:][:size])
			assert.NoError(t, err)
			select {
			case <-paused:
				return
			case <-t.Context().Done():
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	}()
	return func() {
		close(paused)
		<-ended
	}
}

// lockedCache returns a cache in which one of an ISO's archives cannot be indexed until unlock is called.
func lockedCache(t *testing.T, iso string) (dir string, unlock func()) {
	dir = t.TempDir()
	harness.Run(t, harness.Isotool, "images", iso, "--cache-dir", dir)
	packs, err := filepath.Glob(filepath.Join(dir, "*", "*.pack"))
	require.NoError(t, err)
	lock := flock.New(strings.TrimSuffix(packs[0], "pack") + "lock")
	require.NoError(t, errors.Join(lock.Lock(), os.Remove(packs[0])))
	unlock = func() { assert.NoError(t, lock.Close()) }
	t.Cleanup(unlock)
	return dir, unlock
}

func TestPageFollowsTheFilesInAFolder(t *testing.T) {
	old, _ := repotest.Sample()
	iso, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	folder := t.TempDir()
	oldPath, newPath := filepath.Join(folder, "old.iso"), filepath.Join(folder, "new.iso")
	require.NoError(t, old.WriteISO(oldPath))
	cacheDir, unlock := lockedCache(t, repotest.SampleISO())
	served := harness.Serve(t, folder, "--cache-dir", cacheDir)
	tab := browser.Open(t)
	files, notices := card("ISOs and extras")+" tr", "#source .notice"

	tab.Do(chromedp.Navigate(served.URL))
	tab.Await(files, "old.iso", "release", "served")
	assert.Empty(t, tab.Texts(notices))

	pause := copySlowly(t, newPath, iso)
	harness.WriteFile(t, filepath.Join(folder, markup+".iso"), string(repotest.Text(1, 64<<10)))
	tab.Await(notices, "copying", newPath)
	tab.Await(files, "new.iso", "copying")
	pause()
	tab.Await(notices, "incomplete", newPath)
	tab.Await(notices, "broken", markup+".iso")
	assert.Empty(t, tab.Texts(card("ISOs and extras")+" .notice"), "a file's problem is said once")
	assert.Empty(t, tab.Texts("main img"))
	assertFitsAPhone(t, tab)

	tab.Click(viewTab("files"))
	tab.Await(card("Files"), "rootfs")
	require.NoError(t, os.Remove(oldPath))
	tab.Await("body", "No release", "Put a whole ISO in the server's folder", "new.isoreleaseincomplete")

	require.NoError(t, os.WriteFile(newPath, iso, 0o644))
	tab.Await(notices, "checking", newPath, "being indexed")
	unlock()
	tab.Await("header", "Harvester v1.8.0", "Ready")
	tab.Click(viewTab("release"))
	tab.Await(files, "new.iso", "served")
	assert.Len(t, tab.Texts(notices), 1)
}

// flipByteOf changes a byte where a file holds content, and keeps its date, as a failing disk does.
func flipByteOf(t *testing.T, path string, content []byte) (found bool) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	offset := bytes.Index(data, content)
	if offset < 0 {
		return false
	}
	info, err := os.Stat(path)
	require.NoError(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte{^data[offset]}, int64(offset))
	require.NoError(t, err)
	require.NoError(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
	return true
}

func TestPageShowsDamageThatAPullFinds(t *testing.T) {
	const size = 12 << 20
	release, large := withLargeLayer(markupRelease(), size)
	large.Window = 1 << 20
	release.Archives[len(release.Archives)-1] = large
	dir, cacheDir, noise := release.Dir(t), t.TempDir(), repotest.Noise(9, size)
	served := harness.Serve(t, dir, "--cache-dir", cacheDir)
	served.AwaitOK(t, "/readyz/registry")
	pull := func() error {
		_, err := io.Copy(io.Discard, openBody(t, served.Address, "/v2/rancher/large/blobs/"+large.Images[0].Layers[0].DiffID().String()))
		return err
	}
	tab := browser.Open(t)
	tab.Do(chromedp.Navigate(served.URL))
	tab.Await("#readiness", "Ready")

	packs, err := filepath.Glob(filepath.Join(cacheDir, "*", "*.pack"))
	require.NoError(t, err)
	// The cache has the noise that shares a block with the tar headers. The rest stays in the archive.
	require.True(t, slices.ContainsFunc(packs, func(pack string) bool { return flipByteOf(t, pack, noise[:32]) }))
	require.NoError(t, pull())
	tab.Await(card("Index"), "Damage in the cache was repaired 1 time")

	require.True(t, flipByteOf(t, filepath.Join(dir, large.Path()), noise[size/2:][:32]))
	require.Error(t, pull())
	tab.Await("#readiness", "Damaged layers")
	tab.Await(card("Index")+" tr", "large.tar.zst", "damaged")
	tab.Await(card("ISOs and extras")+" tr", filepath.Base(dir), "faulty")
	assertFitsAPhone(t, tab)
	tab.Click(viewTab("activity"))
	tab.Await(card("Recently ended")+" tr", "rancher/large", "cut at")
	tab.Await("#source .notice", "large.tar.zst is damaged", "get a new copy")
}

func TestPageListsArtifactsAndWarnsOfUselessExtras(t *testing.T) {
	layout := ocilayout.New(t)
	image := layout.Name("example.org/team/app:1", layout.Image("amd64", repotest.NewLayer(7, 1<<10)))
	tag, signature := layout.Signature(image)
	layout.Name("example.org/team/app:"+tag, signature)
	chart := layout.Name("example.org/charts/app:1.2.3", layout.Chart("app", "1.2.3"))
	sbom := layout.Name("", layout.Artifact("application/spdx+json", &image, []byte("{}")))
	layout.Name("example.org/team/notes:1", layout.Artifact(markup, nil, []byte("notes")))
	folder := t.TempDir()
	harness.WriteFile(t, filepath.Join(folder, "signed.tar"), string(repotest.Tar(layout.Files()...)))
	harness.WriteFile(t, filepath.Join(folder, "images.tar.xz"), "compressed")
	served := harness.Serve(t, repotest.SampleISO(), "--extra", folder)
	tab := browser.Open(t)

	tab.Do(chromedp.Navigate(served.URL))
	tab.Await(card("ISOs and extras"), "signed.tarextraserved", "images.tar.xz is skipped")
	tab.Click(viewTab("images"))
	rows := card("Artifacts") + " tr"
	tab.Await(card("Images"), "4 artifacts below")
	tab.Await(rows, "example.org/charts/app:1.2.3", "Helm chart", "signed.tar", chart.Digest.Encoded()[:12])
	tab.Await(rows, "example.org/team/app:"+tag, "Signature")
	tab.Await(rows, "example.org/team/app@"+sbom.Digest.String(), "SBOM")
	tab.Await(rows, "example.org/team/notes:1", markup)
	assert.Contains(t, tab.Texts(imageRows), "example.org/team/app:1")
	assert.Empty(t, tab.Texts("main img"))
	assertFitsAPhone(t, tab)

	tab.Type("input[type=search]", chart.Digest.Encoded()[:12])
	tab.Await(card("Images"), "0 of ", "1 artifact below")
	assert.Equal(t, []string{"example.org/charts/app:1.2.3"}, tab.Texts(rows+" .name"))
}
