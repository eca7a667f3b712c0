//go:build integration

package e2e

import (
	"bytes"
	"crypto/sha512"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/browser"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// withLargeLayer adds an archive with one image, whose layer does not compress.
func withLargeLayer(release repotest.Release, size int) (repotest.Release, repotest.Archive) {
	layer := repotest.Layer(repotest.Tar(repotest.File{Path: "noise", Data: repotest.Noise(9, size)}))
	large := repotest.Archive{Name: "large", Images: []repotest.Image{
		{Name: "docker.io/rancher/large:v1", Architecture: "amd64", Layers: []repotest.Layer{layer}},
	}}
	release.Archives = append(release.Archives, large)
	return release, large
}

// pausedISO reads as an ISO does, but stops at one offset until it is resumed.
type pausedISO struct {
	*bytes.Reader
	at      int64
	resumed chan struct{}
}

func (p pausedISO) ReadAt(buffer []byte, offset int64) (int, error) {
	if offset <= p.at && p.at < offset+int64(len(buffer)) {
		<-p.resumed
	}
	return p.Reader.ReadAt(buffer, offset)
}

// servePaused serves a release's ISO at a URL, and holds back the middle of one archive.
func servePaused(t *testing.T, release repotest.Release, archive repotest.Archive) (address, sum string, resume func()) {
	iso, err := os.ReadFile(release.ISO(t))
	require.NoError(t, err)
	content := archive.Bytes()
	paused := pausedISO{bytes.NewReader(iso), int64(bytes.Index(iso, content) + len(content)/2), make(chan struct{})}
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(paused, 0, paused.Size()))
	}))
	resume = sync.OnceFunc(func() { close(paused.resumed) })
	t.Cleanup(origin.Close)
	t.Cleanup(resume)
	return origin.URL + "/harvester.iso", fmt.Sprintf("%x", sha512.Sum512(iso)), resume
}

func TestPageFollowsIndexingAndShowsADamagedArchive(t *testing.T) {
	release, large := withLargeLayer(markupRelease(), 8<<20)
	damaged := release.Archives[0]
	release.Files[damaged.Path()] = damaged.Bytes()[:len(damaged.Bytes())/2]
	address, _, resume := servePaused(t, release, large)
	command := harness.ServeCommand(t, address, "--index", "lazy")
	command.Env = append(os.Environ(), "GOMAXPROCS=2") // The paused archive occupies one of the two workers.
	server := harness.StartServe(t, command)
	tab := browser.Open(t)

	tab.Do(chromedp.Navigate(server.URL))
	for _, step := range [][2]string{{"changes", "Eligible"}, {"activity", "Nothing is being fetched"}, {"files", "rootfs"}} {
		tab.Click(viewTab(step[0]))
		tab.Await("#view", step[1])
	}
	tab.Do(chromedp.Navigate("about:blank"), chromedp.Navigate(server.URL))
	tab.Await(card("Index"), "Indexing starts at the first pull")
	assert.Equal(t, slices.Repeat([]string{"pending"}, 5), tab.Texts(card("Index")+" .badge"), "only Images starts a lazy index")

	tab.Click(viewTab("images"))
	tab.Await("#view", "More images appear", "4 images cannot be served: "+damaged.Path()+" is damaged", "6 images, ")
	tab.Await("#readiness", "1 archive failed")
	tab.Click(viewTab("release"))
	tab.Await(card("Index")+" tr", "large.tar.zst", "indexing 4")
	tab.Await(card("Index")+" tr", damaged.Name, "is damaged", "failed")

	tab.Click(viewTab("images"))
	tab.Click(".rows summary")
	resume()
	tab.Await(card("Images"), "7 images", "rancher/large:v1")
	tab.Await(".rows > div > details[open]", "alpine:3", "Image ID")
	assert.Empty(t, tab.Texts(".notice.busy"))
}

func TestPageWaitsForTheChecksum(t *testing.T) {
	release, large := withLargeLayer(markupRelease(), 8<<20)
	address, sum, resume := servePaused(t, release, large)
	listen := testkit.FreeAddress(t)
	harness.Serve(t, address, "--sha512", sum, "--listen", listen, "--external-url", "https://repo.example/")
	tab := browser.Open(t)

	tab.Do(chromedp.Navigate("http://" + listen))
	tab.Await("body", "Checking the checksum", "Hashing, ", "Nothing of the release is served")
	resume()
	tab.Await("#view", "Verified", sum, "kubectl create -f https://repo.example/version.yaml")
}
