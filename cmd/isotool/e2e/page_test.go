//go:build integration

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/browser"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// markup runs a script if the page treats it as HTML. It is also a valid file name.
const markup = `<img src=x onerror=alert(1)>"'&amp; #?%+`

const imageRows = ".rows > div > details > summary > .name"

const overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth"

func card(title string) string { return fmt.Sprintf("section[aria-label=%q]", title) }

func viewTab(view string) string { return `header a[href="#/` + view + `"]` }

func markupRelease() repotest.Release {
	_, release := repotest.Sample()
	release.Kubernetes = "<b>v1.35.2</b>"
	release.Earlier["v1.6.1"] = []string{"docker.io/rancher/ancient:v1"}
	release.Files = map[string][]byte{markup + "/" + markup + ".txt": []byte("<script>alert(1)</script>")}
	return release
}

func TestPageViews(t *testing.T) {
	release := markupRelease()
	extra := repotest.Archive{Images: []repotest.Image{{
		Name: "example.org/team/app:1", Architecture: "amd64", Layers: []repotest.Layer{repotest.NewLayer(7, 1<<10)},
	}}}
	extraPath := harness.WriteFile(t, filepath.Join(t.TempDir(), markup+".tar"), string(extra.Tar()))
	server := harness.Serve(t, release.ISO(t), "--extra", extraPath)
	server.AwaitOK(t, "/readyz/registry")
	assert.Regexp(t, `Page +`+server.URL+"/\n", server.Output())
	tab := browser.Open(t)

	tab.Do(chromedp.Navigate(server.URL))
	tab.Await("header", "Harvester v1.8.0", "amd64", "Ready")
	tab.Await(".figures", "Upgrades fromv1.7.0", "Not checked", "5 of 5 ready")
	tab.Await(card("Components"), "Kubernetes<b>v1.35.2</b>", "fleet app0.15.0")
	tab.Await(card("Index")+" tr", markup+".tar", "extra", "ready")
	assert.Equal(t, []string{"v1.7.1"}, tab.Texts(card("May upgrade to this release")+" nav a"))
	tab.Await(card("Commands"), "kubectl create -f "+server.URL+"/version.yaml", "isotool preload --repo "+server.URL)
	tab.Click(".command button")
	tab.Await(".command button", "Copied")

	checkStagingCommands(t, tab)
	checkImagesView(t, tab, len(release.Names())+1)
	checkChangesView(t, tab)
	checkFilesView(t, tab)

	light := browser.Evaluate[string](tab, "getComputedStyle(document.body).backgroundColor")
	tab.Do(chromedp.EmulateViewport(360, 800), chromedp.Func(preferDark))
	assert.NotEqual(t, light, browser.Evaluate[string](tab, "getComputedStyle(document.body).backgroundColor"))
	for view, last := range map[string]string{"release": "SHA-512", "images": "app:1", "changes": "Cleanup", "activity": "Recently", "files": "rootfs"} {
		tab.Type(viewTab(view), kb.Enter)
		tab.Await("#view > ."+view, last)
		assert.Zero(t, browser.Evaluate[int](tab, overflow), "%s overflows", view)
		assert.Empty(t, tab.Texts("main img, main script"), view)
	}
}

func preferDark(ctx context.Context, _ *chromedp.Target) error {
	dark := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}}
	_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: dark})
	return err
}

// assertFitsAPhone checks that nothing on the page as it is now needs sideways scrolling.
func assertFitsAPhone(t *testing.T, tab *browser.Tab) {
	t.Helper()
	tab.Do(chromedp.EmulateViewport(360, 800))
	assert.Zero(t, browser.Evaluate[int](tab, overflow))
	tab.Do(chromedp.EmulateViewport(1280, 1000))
}

// checkStagingCommands holds the commands to those of the guide, which the cluster suite runs.
func checkStagingCommands(t *testing.T, tab *browser.Tab) {
	tab.Await(card("Commands"), "Nodes cannot reach a loopback address")
	own := browser.Evaluate[string](tab, `document.querySelector("input").value`)
	enterAddress(tab, "http://repo.example")
	tab.Await(card("Commands"), "preflight http://repo.example")
	assert.Empty(t, tab.Texts(card("Commands")+" .notice"))
	shown := tab.Texts(".command code")[:4]
	assert.Equal(t, []string{
		"upgrade-manager preflight http://repo.example", "upgrade-manager stage http://repo.example --dry-run",
		"upgrade-manager stage http://repo.example", "upgrade-manager audit http://repo.example",
	}, shown)
	for _, line := range shown {
		assert.Contains(t, readProjectFile(t, "docs/staging.md"), "\n"+strings.Replace(line, "http://repo.example", `"http://$MIRROR"`, 1)+"\n")
	}
	enterAddress(tab, own)
}

func enterAddress(tab *browser.Tab, address string) {
	browser.Evaluate[bool](tab, `document.querySelector("input").select() ?? true`)
	tab.Do(chromedp.KeyEvent(address))
}

func checkImagesView(t *testing.T, tab *browser.Tab, images int) {
	tab.Click(viewTab("images"))
	tab.Await(card("Images"), fmt.Sprintf("%d images", images))
	assert.Len(t, tab.Texts(imageRows), images)
	tab.Await(".legend", "harvester-images-v1.8.0", "shared by several images", markup)
	assert.InDelta(t, 1, browser.Evaluate[float64](tab, `{
		const area = (e) => e.getBoundingClientRect().width * e.getBoundingClientRect().height;
		[...document.querySelectorAll(".treemap a")].reduce((sum, e) => sum + area(e), 0) / area(document.querySelector(".treemap"));
	}`), 0.01, "the tiles fill the picture")

	tab.Type(".heading button:last-child", kb.Enter)
	assert.Equal(t, "docker.io/rancher/harvester:v1.8.0", tab.Texts(imageRows)[0], "the largest")
	tab.Type(".heading button:last-child", kb.Enter)
	assert.Equal(t, "example.org/team/app:1", tab.Texts(imageRows)[0], "the smallest")

	tab.Type("input[type=search]", "RANCHER shell")
	assert.Equal(t, []string{"docker.io/rancher/shell:v0.5.0"}, tab.Texts(imageRows))
	tab.Type(".rows summary", kb.Enter)
	tab.Await(".detail tbody tr:first-child", fmt.Sprintf("%d other images", images-2), "rancher/fleet:v0.15.0")
	tab.Await(".detail tbody tr:last-child", "none")
	pull := exec.Command("sh", "-c", tab.Texts(".detail .command code")[0])
	pull.Dir = t.TempDir()
	harness.Output(t, pull)
	assert.FileExists(t, filepath.Join(pull.Dir, "image.tar"))

	tab.Click(`.treemap a[title^="docker.io/rancher/harvester:"]`)
	tab.Await(".rows > div > details[open]", "rancher/harvester:v1.8.0", "linux/amd64")
}

func checkChangesView(t *testing.T, tab *browser.Tab) {
	tab.Click(viewTab("changes"))
	tab.Await(".notice.good", "v1.7.1 may upgrade to v1.8.0")
	assert.Equal(t, []string{"registry.suse.com/suse/sles/15.7/virt-launcher:1.7.0"}, tab.Texts(card("Added")+" li"))
	assert.Equal(t, []string{"docker.io/rancher/kubectl:v1.33.1"}, tab.Texts(card("Removed")+" li"))
	assert.Contains(t, tab.Texts(card("Retagged")+" tr"), "docker.io/rancher/fleetv0.14.1v0.15.0")
	const engine = "docker.io/longhornio/longhorn-engine:v1.10.1"
	assert.Contains(t, tab.Texts(card("Cleanup keeps")+" li"), engine)
	assert.NotContains(t, tab.Texts(card("Cleanup removes")+" li"), engine)
	assert.Contains(t, tab.Texts(card("Cleanup removes")+" li"), "docker.io/rancher/fleet:v0.14.1")
	assert.Regexp(t, `^upgrade-manager cleanup http://\S+ --from v1.7.1$`, tab.Texts(card("Cleanup removes") + " .command code")[0])

	tab.Click(`a[href="#/changes/v1.6.1"]`)
	tab.Await("#view", "Not eligible: v1.6.1 is older than v1.7.0", "rancher/ancient:v1")
	tab.Type("form input", markup+kb.Enter)
	tab.Await("#view", "Not eligible: "+markup, "no image list for "+markup)
}

func checkFilesView(t *testing.T, tab *browser.Tab) {
	tab.Click(viewTab("files"))
	tab.Await(card("Files")+" tr", "rootfs.squashfs", "8.0 KiB")
	tab.Click(".folder")
	tab.Await(card("Files"), "ISO"+markup, markup+".txt")
	response, err := http.Get(browser.Evaluate[string](tab, `document.querySelector("a[download]").href`))
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, "<script>alert(1)</script>", string(text))
	assert.Equal(t, "text/plain; charset=utf-8", response.Header.Get("Content-Type"))

	tab.Do(chromedp.Navigate(browser.Run(tab, chromedp.Location()) + "/absent"))
	tab.Await("#problems", "404: no such file in the ISO")
	require.Eventually(t, func() bool { return tab.ForgiveConsole("absent") == 1 }, harness.Patience, 10*time.Millisecond)
}

func TestPageBehindAPrefixAndAPassword(t *testing.T) {
	const prefix = "/api/v1/namespaces/harvester-system/services/repo:http/proxy"
	old, release := repotest.Sample()
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	require.NoError(t, err)
	users := harness.WriteFile(t, filepath.Join(t.TempDir(), "htpasswd"), "admin:"+string(hash))
	server := harness.Serve(t, release.Dir(t), old.Dir(t), "--htpasswd", users)
	proxy := httptest.NewServer(http.StripPrefix(prefix, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Address})))
	t.Cleanup(proxy.Close)
	tab := browser.Open(t)

	tab.Do(chromedp.Navigate(strings.Replace(proxy.URL, "//", "//admin:secret@", 1) + prefix + "/releases/v1.8.0"))
	tab.Await(card("Commands"), "--repo "+proxy.URL+prefix+"/releases/v1.8.0 --username USER")
	assert.NotContains(t, tab.Texts("body")[0], "secret")
	tab.Click(viewTab("changes"))
	tab.Await(card("Components")+" tr", "Kubernetesv1.34.3+rke2r3v1.35.2+rke2r1")

	tab.Click(`#releases a[aria-current="false"]`)
	tab.Do(chromedp.WaitVisible(chromedp.CSS(`#releases a[aria-current="true"][href$="v1.7.1/"]`)))
	tab.Click(viewTab("files"))
	tab.Await(card("Files"), "harvester-release.yaml")
	assert.Contains(t, browser.Evaluate[string](tab, `fetch(document.querySelector("a[download]").href).then((r) => r.text())`), "harvester: v1.7.1")

	tab.Click(viewTab("release"))
	tab.Await(card("Commands"))
	enterAddress(tab, "https://repo.example")
	tab.Await(card("Commands"), "--repo https://repo.example/releases/v1.7.1 ", "add --ca-file",
		"upgrade-manager stage https://repo.example/releases/v1.7.1 --username USER --password-file FILE")
	tab.Click(viewTab("images"))
	tab.Await(card("Images"), fmt.Sprintf("%d images", len(old.Names())))
	tab.Click(".rows summary")
	tab.Await(".detail", "crane pull repo.example/docker.io/library/alpine:3", "crane auth login repo.example")
}

func TestPageOfANetInstallRelease(t *testing.T) {
	_, release := repotest.Sample()
	release.Archives = []repotest.Archive{{Name: "harvester-repo-images-v1.8.0", Images: release.Archives[0].Images[:1]}}
	server := harness.Serve(t, release.Dir(t))
	tab := browser.Open(t)
	tab.Do(chromedp.Navigate(server.URL))
	tab.Await("#view", "This is a net-install ISO", "Upgrades fromNone")
	assert.NotContains(t, tab.Texts("#view")[0], "upgrade-manager")
	tab.Click(viewTab("changes"))
	tab.Await(".notice.bad", "Not eligible", "net-install")

	server.Kill()
	tab.Await("#problems", "The server does not answer")
	tab.Do(chromedp.Navigate("about:blank"))
	assert.Positive(t, tab.ForgiveConsole("net::ERR_"))
}
