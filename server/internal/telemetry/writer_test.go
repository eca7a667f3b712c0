package telemetry_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/reqinfo"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

// sendfileWriter counts the bytes that reach it in the form that sendfile takes.
type sendfileWriter struct {
	*httptest.ResponseRecorder
	steps, direct int64
}

func (w *sendfileWriter) ReadFrom(from io.Reader) (int64, error) {
	if limited, ok := from.(*io.LimitedReader); ok {
		if _, isFile := limited.R.(*os.File); isFile {
			w.steps, w.direct = w.steps+1, w.direct+limited.N
		}
	}
	return io.Copy(w.ResponseRecorder, from)
}

func TestCountingKeepsSendfile(t *testing.T) {
	iso, err := os.ReadFile(repotest.SampleISO())
	require.NoError(t, err)
	w := &sendfileWriter{ResponseRecorder: httptest.NewRecorder()}
	servertest.NewInProcess(t, repotest.SampleISO()).ServeHTTP(w, httptest.NewRequest(http.MethodGet, servertest.ISOPath, nil))
	assert.True(t, bytes.Equal(iso, w.Body.Bytes()))
	assert.EqualValues(t, len(iso), w.direct)
	assert.Greater(t, w.steps, int64(1))
}

func TestCountingAddsNoRequestToAURLSource(t *testing.T) {
	var requests atomic.Int64
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.ServeFile(w, r, repotest.SampleISO())
	}))
	t.Cleanup(origin.Close)
	s := servertest.NewInProcess(t, origin.URL+servertest.ISOPath)
	requests.Store(0)
	assert.Greater(t, len(s.Text(servertest.ISOPath)), 256<<10, "more than one step")
	assert.EqualValues(t, 1, requests.Load())
}

func TestActivityHoldsOnlyFilesAndBlobs(t *testing.T) {
	s := servertest.NewInProcess(t, repotest.SampleISO())
	image, err := s.Catalog().Image(t.Context(), "docker.io/rancher/shell:v0.5.0")
	require.NoError(t, err)
	for _, path := range []string{
		"/harvester-iso/rootfs.squashfs", "/v2/rancher/shell/blobs/" + image.Config.Digest.String(),
		"/harvester-iso/", "/harvester-iso/absent", "/v2/rancher/shell/manifests/v0.5.0", "/", "/api/v1/status",
	} {
		s.Answer(http.MethodHead, path)
		s.Text(path)
	}
	var activity api.Activity
	require.NoError(t, json.Unmarshal([]byte(s.Text("/api/v1/activity")), &activity))
	var ended []string
	for _, transfer := range activity.Recent {
		ended = append(ended, fmt.Sprintf("%s %s %d %s", transfer.Name, transfer.Digest, transfer.BytesSent, transfer.State))
	}
	assert.Equal(t, []string{fmt.Sprintf("rancher/shell %s %d done", image.Config.Digest, image.Config.Size), "rootfs.squashfs  8192 done"}, ended)
}

func TestRequestLogKeepsARequestToOneShortLine(t *testing.T) {
	s := servertest.NewInProcess(t, repotest.SampleISO())
	s.Text("/harvester-iso/rootfs.squashfs?token=secret")
	s.Text("/" + url.PathEscape("a\nlevel=ERROR \x1b[2J") + strings.Repeat("x", 10_000))
	lines := strings.Split(strings.TrimSpace(s.Log.String()), "\n")
	require.Len(t, lines, 2)
	assert.Contains(t, lines[0], "level=DEBUG msg=request client=192.0.2.1 method=GET path=/harvester-iso/rootfs.squashfs status=200 bytes=8192 took=")
	assert.Contains(t, lines[1], `path="/a\nlevel=ERROR \x1b[2Jxxx`)
	assert.Less(t, len(lines[1]), 2*reqinfo.MaxTextLength)
}
