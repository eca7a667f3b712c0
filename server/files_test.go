package server_test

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
)

const squashfs = "/harvester-iso/rootfs.squashfs"

func TestEveryFileIsServedWhileIndexingWaits(t *testing.T) {
	cacheDir, _ := heldCache(t)
	s := serving(t, server.Config{CacheDir: cacheDir})
	for name, data := range newSample.Tree() {
		got := s.get("/harvester-iso/" + name)
		assert.Equal(t, http.StatusOK, got.status, name)
		if !strings.HasSuffix(name, ".zst") { // an archive's bytes depend on the compressor's version
			assert.Equal(t, string(data), got.body, name)
		}
		assert.Equal(t, got.header, s.do(http.MethodHead, "/harvester-iso/"+name).header, name)
	}
	assert.Equal(t, http.StatusOK, s.get("/readyz").status)
	assert.Equal(t, http.StatusServiceUnavailable, s.get("/readyz/registry").status)
}

func TestPathsAnswerAsInNginx(t *testing.T) {
	s := serving(t, server.Config{})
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
		assert.Equal(t, status, s.get(path).status, path)
	}
	assert.Equal(t, "bundle/", s.get("/harvester-iso/bundle").header.Get("Location"))
	assert.Equal(t, http.StatusMethodNotAllowed, s.do(http.MethodPut, squashfs).status)
}

func TestRangesAndValidators(t *testing.T) {
	s := serving(t, server.Config{})
	whole := s.get(squashfs)
	etag := whole.header.Get("ETag")
	assert.Equal(t, whole.body[100:200], s.get(squashfs, "Range", "bytes=100-199").body)
	assert.Equal(t, whole.body[len(whole.body)-7:], s.get(squashfs, "Range", "bytes=-7", "If-Range", etag).body)
	assert.Equal(t, whole.body, s.get(squashfs, "Range", "bytes=5-", "If-Range", `"other"`).body)
	assert.Contains(t, s.get(squashfs, "Range", "bytes=0-9,4000-4099").body, whole.body[4000:4100])
	assert.Equal(t, http.StatusRequestedRangeNotSatisfiable, s.get(squashfs, "Range", "bytes=999999-").status)
	assert.Equal(t, http.StatusNotModified, s.get(squashfs, "If-None-Match", etag).status)
}

func TestNamesInListingsStayText(t *testing.T) {
	release := repotest.Release{Version: "v1.8.0", Archives: newSample.Archives[:1], Files: map[string][]byte{
		"<b>x?.html": []byte("<script>"), "javascript:x": {},
	}}
	s := servingSources(t, release.Dir(t))
	listing := s.get("/harvester-iso/").body
	assert.Contains(t, listing, `<a href="%3Cb%3Ex%3F.html">&lt;b&gt;x?.html</a>`)
	assert.Contains(t, listing, `href="./javascript:x"`)
	assert.Equal(t, "application/octet-stream", s.get("/harvester-iso/%3Cb%3Ex%3F.html").header.Get("Content-Type"))
}

func TestAnISOThatShrinksFailsLoudlyAndRecovers(t *testing.T) {
	iso := sampleISOBytes(t)
	path := writeTemp(t, "disk.img", iso)
	s := servingSources(t, path)
	before := s.get(squashfs).body

	require.NoError(t, os.Truncate(path, 64<<10))
	if response, err := s.Client().Get(s.URL + squashfs); err == nil {
		defer response.Body.Close()
		_, cut := io.ReadAll(response.Body)
		assert.True(t, cut != nil || response.StatusCode >= 500, "a complete %s", response.Status)
	}
	s.awaitStatus("/readyz", http.StatusServiceUnavailable)
	assert.Equal(t, http.StatusServiceUnavailable, s.get("/readyz/registry").status)
	assert.Equal(t, http.StatusOK, s.get("/healthz").status)

	require.NoError(t, os.WriteFile(path, iso, 0o644))
	s.awaitStatus("/readyz", http.StatusOK)
	assert.Equal(t, before, s.get(squashfs).body)
}
