package files_test

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

func TestEveryFileIsServedWhileIndexingWaits(t *testing.T) {
	cacheDir, _ := servertest.LockedCache(t)
	s := servertest.Start(t, server.Config{CacheDir: cacheDir})
	for name, data := range servertest.NewSample.Tree() {
		got := s.Get("/harvester-iso/" + name)
		assert.Equal(t, http.StatusOK, got.Status, name)
		if !strings.HasSuffix(name, ".zst") { // An archive's bytes depend on the compressor's version.
			assert.Equal(t, string(data), got.Body, name)
		}
		assert.Equal(t, got.Header, s.Do(http.MethodHead, "/harvester-iso/"+name).Header, name)
	}
	assert.Equal(t, http.StatusOK, s.Get("/readyz").Status)
	assert.Equal(t, http.StatusServiceUnavailable, s.Get("/readyz/registry").Status)
}

func TestPathsAnswerAsInNginx(t *testing.T) {
	s := servertest.Start(t, server.Config{})
	for path, status := range map[string]int{
		"/harvester-iso/bundle//harvester/images-lists/rancher-images-v1.8.0.txt": 200,
		"//harvester-iso//bundle/./harvester/../metadata.yaml":                    200,
		"/harvester-iso/bundle/":               200,
		"/harvester-iso/bundle":                301,
		"/harvester-iso":                       301,
		"/harvester-iso/absent":                404,
		"/harvester-iso/rootfs.squashfs/":      404,
		"/harvester-iso/rootfs.squashfs/below": 404,
		"/harvester-iso/%2e%2e/%2e%2e/go.mod":  404,
		"/harvester-iso/a%0Ab%00%ff":           404,
		"/harvester-isolated":                  404,
	} {
		assert.Equal(t, status, s.Get(path).Status, path)
	}
	assert.Equal(t, "bundle/", s.Get("/harvester-iso/bundle").Header.Get("Location"))
	assert.Equal(t, http.StatusMethodNotAllowed, s.Do(http.MethodPut, servertest.Squashfs).Status)
}

func TestRangesAndValidators(t *testing.T) {
	s := servertest.Start(t, server.Config{})
	whole := s.Get(servertest.Squashfs)
	etag := whole.Header.Get("ETag")
	assert.Equal(t, whole.Body[100:200], s.Get(servertest.Squashfs, "Range", "bytes=100-199").Body)
	assert.Equal(t, whole.Body[len(whole.Body)-7:], s.Get(servertest.Squashfs, "Range", "bytes=-7", "If-Range", etag).Body)
	assert.Equal(t, whole.Body, s.Get(servertest.Squashfs, "Range", "bytes=5-", "If-Range", `"other"`).Body)
	assert.Contains(t, s.Get(servertest.Squashfs, "Range", "bytes=0-9,4000-4099").Body, whole.Body[4000:4100])
	assert.Equal(t, http.StatusRequestedRangeNotSatisfiable, s.Get(servertest.Squashfs, "Range", "bytes=999999-").Status)
	assert.Equal(t, http.StatusNotModified, s.Get(servertest.Squashfs, "If-None-Match", etag).Status)
}

func TestNamesInListingsStayText(t *testing.T) {
	release := repotest.Release{Version: "v1.8.0", Archives: servertest.NewSample.Archives[:1], Files: map[string][]byte{
		"<b>x?.html": []byte("<script>"), "javascript:x": {},
	}}
	s := servertest.StartSources(t, release.Dir(t))
	listing := s.Get("/harvester-iso/").Body
	assert.Contains(t, listing, `<a href="%3Cb%3Ex%3F.html">&lt;b&gt;x?.html</a>`)
	assert.Contains(t, listing, `href="./javascript:x"`)
	assert.Equal(t, "application/octet-stream", s.Get("/harvester-iso/%3Cb%3Ex%3F.html").Header.Get("Content-Type"))
}

func TestAnISOThatShrinksFailsLoudlyAndRecovers(t *testing.T) {
	iso := servertest.SampleISOBytes(t)
	path := servertest.WriteTemp(t, "disk.img", iso)
	s := servertest.StartSources(t, path)
	before := s.Get(servertest.Squashfs).Body

	require.NoError(t, os.Truncate(path, 64<<10))
	if response, err := s.Client().Get(s.URL + servertest.Squashfs); err == nil {
		defer response.Body.Close()
		_, cut := io.ReadAll(response.Body)
		assert.True(t, cut != nil || response.StatusCode >= 500, "a complete %s", response.Status)
	}
	s.AwaitStatus("/readyz", http.StatusServiceUnavailable)
	assert.Equal(t, http.StatusServiceUnavailable, s.Get("/readyz/registry").Status)
	assert.Equal(t, http.StatusOK, s.Get("/healthz").Status)

	require.NoError(t, os.WriteFile(path, iso, 0o644))
	s.AwaitStatus("/readyz", http.StatusOK)
	assert.Equal(t, before, s.Get(servertest.Squashfs).Body)
}
