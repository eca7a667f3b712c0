package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const sampleISORoute = "/iso/harvester-v1.8.0-amd64.iso"

// observedServer is a server with a lazy index, and its debug log.
type observedServer struct {
	*Server
	logged *bytes.Buffer
}

func newObservedServer(t *testing.T, location string) observedServer {
	source, err := isotool.Open(t.Context(), location, isotool.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, source.Close()) })
	release, err := repo.ReadRelease(source)
	require.NoError(t, err)
	logged := &bytes.Buffer{}
	s, err := New(Config{
		Releases: []Release{{Release: release}}, CacheDir: t.TempDir(), LazyIndex: true,
		Logger: slog.New(slog.NewTextHandler(logged, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return observedServer{s, logged}
}

func (s observedServer) answer(method, path string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	s.ServeHTTP(answer, httptest.NewRequest(method, path, nil))
	return answer
}

func (s observedServer) text(path string) string { return s.answer(http.MethodGet, path).Body.String() }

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
	newObservedServer(t, repotest.SampleISO()).ServeHTTP(w, httptest.NewRequest(http.MethodGet, sampleISORoute, nil))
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
	s := newObservedServer(t, origin.URL+sampleISORoute)
	requests.Store(0)
	assert.Greater(t, len(s.text(sampleISORoute)), 256<<10, "more than one step")
	assert.EqualValues(t, 1, requests.Load())
}

func TestActivityHoldsOnlyFilesAndBlobs(t *testing.T) {
	s := newObservedServer(t, repotest.SampleISO())
	image, err := s.Catalog().Image(t.Context(), "docker.io/rancher/shell:v0.5.0")
	require.NoError(t, err)
	for _, path := range []string{
		"/harvester-iso/rootfs.squashfs", "/v2/rancher/shell/blobs/" + image.Config.Digest.String(),
		"/harvester-iso/", "/harvester-iso/absent", "/v2/rancher/shell/manifests/v0.5.0", "/", "/api/v1/status",
	} {
		s.answer(http.MethodHead, path)
		s.text(path)
	}
	var activity api.Activity
	require.NoError(t, json.Unmarshal([]byte(s.text("/api/v1/activity")), &activity))
	var ended []string
	for _, transfer := range activity.Recent {
		ended = append(ended, fmt.Sprintf("%s %s %d %s", transfer.Name, transfer.Digest, transfer.BytesSent, transfer.State))
	}
	assert.Equal(t, []string{fmt.Sprintf("rancher/shell %s %d done", image.Config.Digest, image.Config.Size), "rootfs.squashfs  8192 done"}, ended)
}

func TestRequestLogKeepsARequestToOneShortLine(t *testing.T) {
	s := newObservedServer(t, repotest.SampleISO())
	s.text("/harvester-iso/rootfs.squashfs?token=secret")
	s.text("/" + url.PathEscape("a\nlevel=ERROR \x1b[2J") + strings.Repeat("x", 10_000))
	lines := strings.Split(strings.TrimSpace(s.logged.String()), "\n")
	require.Len(t, lines, 2)
	assert.Contains(t, lines[0], "level=DEBUG msg=request client=192.0.2.1 method=GET path=/harvester-iso/rootfs.squashfs status=200 bytes=8192 took=")
	assert.Contains(t, lines[1], `path="/a\nlevel=ERROR \x1b[2Jxxx`)
	assert.Less(t, len(lines[1]), 2*maxTextLength)
}
