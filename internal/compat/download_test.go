//go:build compat && integration

package compat

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
)

func TestReleasedPartialDownloadResumes(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, released, tree version) {
		dir := sampleFolder(t)
		was, is := newSession(t, released, "isotool", dir), newSession(t, tree, "isotool", dir)
		iso := was.read("new.iso")
		half := len(iso) / 2
		var resumed atomic.Bool
		origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("ETag", `"one"`)
			if resumed.Load() {
				assert.Equal(t, "bytes="+strconv.Itoa(half)+"-", r.Header.Get("Range"), "the download started over")
				http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(iso))
				return
			}
			w.Header().Set("Content-Length", strconv.Itoa(len(iso)))
			_, _ = w.Write(iso[:half]) // A failure shows as a download that never gets halfway.
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}))
		t.Cleanup(origin.Close)
		line := "fetch " + origin.URL + "/harvester.iso fetched.iso -o json --sha512 " + sha512Of(iso)

		download := harness.Start(t, was.command(line))
		download.Await(t, "half was written", func() bool {
			info, err := os.Stat(filepath.Join(dir, "fetched.iso.partial"))
			return err == nil && info.Size() == int64(half)
		})
		download.Kill()

		resumed.Store(true)
		assert.EqualValues(t, len(iso)-half, decode[isotool.Fetched](t, is.succeed(line)).Transferred)
		assert.Equal(t, sha512Of(iso), sha512Of(is.read("fetched.iso")))
	})
}
