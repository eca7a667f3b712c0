package isotool

import (
	"encoding/pem"
	"io"
	"log"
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
		if user, password, _ := r.BasicAuth(); user != "admin" || password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.Redirect(w, r, elsewhere.URL, http.StatusFound)
	}))
	defer intended.Close()

	client, err := NewHTTPClient(ClientOptions{Username: "admin", Password: "hunter2", Origin: intended.URL + "/x"})
	require.NoError(t, err)
	got, err := FetchDocument(t.Context(), client, intended.URL+"/?token=secret", 100)
	require.NoError(t, err)
	assert.Equal(t, "saw:", string(got))
}

func TestCAFile(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	_, err := FetchDocument(t.Context(), nil, server.URL, 100)
	require.ErrorContains(t, err, "--ca-file")

	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for _, saved := range [][]byte{certificate, append([]byte("\ufeff"), certificate...), server.Certificate().Raw} {
		client, err := NewHTTPClient(ClientOptions{CAFile: writeTemp(t, saved)})
		require.NoError(t, err)
		_, err = FetchDocument(t.Context(), client, server.URL, 100)
		require.NoError(t, err)
	}

	_, err = NewHTTPClient(ClientOptions{CAFile: writeTemp(t, []byte("nonsense"))})
	assert.ErrorContains(t, err, "holds no PEM certificate")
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
	o := newOrigin(t, make([]byte, 1000))
	o.behave(stallingAfter(10))
	var response *http.Response
	require.Eventually(t, func() bool {
		var err error
		response, err = impatientClient(t).Get(o.url) //nolint:bodyclose // closed below
		return err == nil
	}, patience, time.Millisecond)
	defer response.Body.Close()
	_, err := io.ReadFull(response.Body, make([]byte, 5))
	require.NoError(t, err)
	assert.False(t, response.Body.(*watchedBody).watch.timer.Stop(), "the clock runs while the reader dawdles")
	_, err = io.ReadAll(response.Body)
	assert.ErrorIs(t, err, ErrStalled)
}
