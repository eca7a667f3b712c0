package repo_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

var fileContent = repotest.Noise(1, 100_000)

// scripted answers each request with the next step, and all later ones with the last.
func scripted(t *testing.T, steps ...http.HandlerFunc) *repo.Client {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, 1, strings.Count(r.URL.Path, repo.FilesPrefix)+strings.Count(r.URL.Path, "/api/"), r.URL.Path)
		steps[min(int(requests.Add(1)), len(steps))-1](w, r)
	}))
	t.Cleanup(server.Close)
	client, err := repo.NewClient(strings.Replace(server.URL, "//", "//user:secret@", 1)+"/harvester-iso/", nil)
	require.NoError(t, err)
	return client
}

func sendWhole(etag string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", etag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(fileContent))
	}
}

func sendFirstHalf(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("ETag", `"a"`)
	w.Header().Set("Content-Length", fmt.Sprint(len(fileContent)))
	_, _ = w.Write(fileContent[:len(fileContent)/2])
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }
}

func download(t *testing.T, client *repo.Client) ([]byte, error) {
	stream, err := client.OpenFile(t.Context(), "a file", 0)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	return io.ReadAll(stream)
}

func TestAStreamResumes(t *testing.T) {
	ignoreRange := func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Range")
		sendWhole(`"a"`)(w, r)
	}
	for _, rest := range []http.HandlerFunc{sendWhole(`"a"`), ignoreRange} {
		got, err := download(t, scripted(t, sendFirstHalf, answer(503, "busy"), rest))
		require.NoError(t, err)
		assert.Equal(t, fileContent, got)
	}
}

func TestAStreamDoesNotJoinTwoFiles(t *testing.T) {
	_, err := download(t, scripted(t, sendFirstHalf, sendWhole(`"b"`)))
	assert.ErrorIs(t, err, isotool.ErrChanged)
}

func TestAStreamRefusesTheWrongRange(t *testing.T) {
	_, err := download(t, scripted(t, sendFirstHalf, func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Range", "bytes=60000-")
		sendWhole(`"a"`)(w, r)
	}))
	assert.ErrorContains(t, err, "asked for the bytes from 50000")
}

func TestAStreamGivesUp(t *testing.T) {
	_, err := download(t, scripted(t, answer(404, "no such file"), sendWhole(`"a"`)))
	require.ErrorContains(t, err, "404 Not Found: no such file")

	client := scripted(t, answer(503, "busy"))
	client.Patience = time.Millisecond
	_, err = download(t, client)
	require.ErrorContains(t, err, "no progress for 1ms")
	assert.NotContains(t, err.Error(), "secret")
}

func TestImagesWaitsForTheIndex(t *testing.T) {
	images, err := scripted(t, answer(200, `{"complete":false}`), answer(200, `{}`), answer(200, `{"complete":true,"images":[{"name":"a"}]}`)).Images(t.Context())
	require.NoError(t, err)
	assert.Len(t, images.Images, 1)

	_, err = scripted(t, answer(200, "<html>")).Images(t.Context())
	assert.ErrorContains(t, err, "does not answer as a repo does")
}

func TestAnUntrustedRepoIsNotWaitedFor(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	client, err := repo.NewClient(server.URL, nil)
	require.NoError(t, err)
	_, err = client.Images(t.Context())
	assert.ErrorAs(t, err, new(*tls.CertificateVerificationError))
	assert.NotErrorIs(t, err, httpio.ErrNoProgress)
}
