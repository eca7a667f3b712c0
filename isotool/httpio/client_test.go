package httpio

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCredentialsReachOnlyTheirOrigin(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "saw:"+r.Header.Get("Authorization")+r.Referer())
	}))
	defer elsewhere.Close()
	intended := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "admin" || password != "\u00a0hun\u200bter2 " {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.Redirect(w, r, elsewhere.URL, http.StatusFound)
	}))
	defer intended.Close()

	client, err := NewClient(ClientOptions{Username: "admin", Password: "\u00a0hun\u200bter2 ", Origin: intended.URL + "/x"})
	require.NoError(t, err)
	got, err := GetDocument(t.Context(), client, intended.URL+"/?token=secret", 100)
	require.NoError(t, err)
	assert.Equal(t, "saw:", string(got))
}

func TestProxyIsUsedExceptForInClusterNames(t *testing.T) {
	t.Setenv("HTTP_PROXY", "http://127.0.0.1:3128")
	t.Setenv("NO_PROXY", "direct.test")
	choose := proxyFromEnvironment()
	for host, proxied := range map[string]bool{
		"releases.test": true, "svc.test": true, "direct.test": false, "repo.harvester-system": false,
		"repo.harvester-system.svc:80": false, "Repo.other.svc.cluster.local.": false,
	} {
		proxy, err := choose(httptest.NewRequest(http.MethodGet, "http://"+host, nil))
		require.NoError(t, err)
		assert.Equal(t, proxied, proxy != nil, host)
	}
}

func TestOnlyASilentServerCountsAsAStall(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(make([]byte, 10))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	client, err := NewClient(ClientOptions{StallTimeout: 300 * time.Millisecond})
	require.NoError(t, err)
	var response *http.Response
	// On a loaded machine the headers alone may take longer than the timeout.
	require.Eventually(t, func() bool {
		var err error
		response, err = client.Get(server.URL) //nolint:bodyclose // closed below
		return err == nil
	}, 30*time.Second, time.Millisecond)
	defer response.Body.Close()
	_, err = io.ReadFull(response.Body, make([]byte, 5))
	require.NoError(t, err)
	assert.False(t, response.Body.(*watchedBody).watch.timer.Stop(), "the timer must not run between reads")
	_, err = io.ReadAll(response.Body)
	assert.ErrorIs(t, err, ErrStalled)
}
