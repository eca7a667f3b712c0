package repo_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// failingServer answers its first requests with an error status, and then serves the file. It
// needs no socket, so it runs on synctest's clock.
type failingServer struct {
	file                       []byte
	status, failures, requests int
}

func (s *failingServer) RoundTrip(request *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if s.requests++; s.requests <= s.failures {
		w.WriteHeader(s.status)
	} else {
		http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(s.file))
	}
	return w.Result(), nil
}

func TestEveryDownloadFollowsOneRetryRule(t *testing.T) {
	const location, forever = "http://127.0.0.1/harvester.iso", 1 << 30
	image, err := os.ReadFile("../testdata/sample/harvester-v1.8.0-amd64.iso")
	require.NoError(t, err)
	users := map[string]func(*testing.T, *http.Client) error{
		"URL source": func(t *testing.T, client *http.Client) error {
			source, err := isotool.Open(t.Context(), location, isotool.Options{HTTPClient: client})
			if err != nil {
				return err
			}
			return source.Close()
		},
		"Fetch": func(t *testing.T, client *http.Client) error {
			_, err := isotool.Fetch(t.Context(), location, filepath.Join(t.TempDir(), "out.iso"), isotool.FetchOptions{HTTPClient: client})
			return err
		},
		"repo client": func(t *testing.T, httpClient *http.Client) error {
			client, err := repo.NewClient(location, httpClient)
			require.NoError(t, err)
			_, err = download(t, client)
			return err
		},
	}
	for name, test := range map[string]struct {
		status, failures int
		// givesUpAfter counts requests, and is 0 if the download succeeds.
		givesUpAfter int
	}{
		"a stray 500":   {http.StatusInternalServerError, 2, 0},
		"a lasting 500": {http.StatusInternalServerError, forever, 3},
		"a run of 503s": {http.StatusServiceUnavailable, 5, 0},
		"a run of 429s": {http.StatusTooManyRequests, 5, 0},
		"a 404":         {http.StatusNotFound, forever, 1},
	} {
		for user, run := range users {
			t.Run(name+"/"+user, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					server, start := &failingServer{file: image, status: test.status, failures: test.failures}, time.Now()
					err := run(t, &http.Client{Transport: server})
					if test.givesUpAfter == 0 {
						require.NoError(t, err)
						return
					}
					assert.ErrorContains(t, err, http.StatusText(test.status))
					assert.Equal(t, test.givesUpAfter, server.requests)
					assert.Less(t, time.Since(start), 3*time.Second)
				})
			})
		}
	}
}
