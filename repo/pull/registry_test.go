package pull_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/pull"
)

func TestDockersLoginGetsTokensWhichAreRenewedAndStayWithTheRegistry(t *testing.T) {
	o := newOrigin(t)
	image := o.Upload(o.host+"/app:v1", o.Image("amd64", base))
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		_, _ = w.Write(o.Blobs[digest.Digest(path.Base(r.URL.Path))])
	}))
	defer storage.Close()
	var token atomic.Int64
	o.behave(func(w http.ResponseWriter, r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/token" && password == "secret":
			fmt.Fprintf(w, `{"token":"%d"}`, token.Load())
		case r.Header.Get("Authorization") != fmt.Sprint("Bearer ", token.Load()):
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+o.host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(r.URL.Path, "/blobs/"):
			http.Redirect(w, r, strings.Replace(storage.URL, "127.0.0.1", "localhost", 1)+r.URL.Path, http.StatusTemporaryRedirect)
		case strings.HasSuffix(r.URL.Path, "/manifests/v1"):
			token.Add(1)
			return false
		default:
			return false
		}
		return true
	})
	assert.ErrorContains(t, o.pull(pull.Options{}, "app:v1").Images[0].Err, "docker login "+o.host)

	config := t.TempDir()
	t.Setenv("DOCKER_CONFIG", config)
	login := fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, o.host, base64.StdEncoding.EncodeToString([]byte("robot:secret")))
	require.NoError(t, os.WriteFile(filepath.Join(config, "config.json"), login, 0o600))
	require.NoError(t, o.pull(pull.Options{Keychain: authn.DefaultKeychain}, "app:v1").Images[0].Err)
	o.requireTag("app", "v1", image)
}

func TestPlainHTTPMustBeAskedFor(t *testing.T) {
	o := newOrigin(t)
	o.Upload(o.host+"/app:v1", o.Image("amd64", base))
	// Every name leads to the test's own server.
	toOrigin := &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, o.host)
	}}
	defer toOrigin.CloseIdleConnections()
	for _, host := range []string{"registry.example", "192.168.7.7:5000"} {
		for plain, want := range map[bool]error{false: pull.ErrNoTLS, true: nil} {
			result, err := pull.Run(t.Context(), o.dir, []string{host + "/app:v1"}, quickly(pull.Options{Transport: toOrigin, PlainHTTP: plain}))
			require.NoError(t, err)
			assert.ErrorIs(t, result.Images[0].Err, want, host)
		}
	}
}

func TestARateLimitIsWaitedOutAndASpentQuotaIsNot(t *testing.T) {
	o := newOrigin(t)
	image := o.Upload(o.host+"/app:v1", o.Image("amd64", base))
	var refused, overQuota atomic.Int64
	o.behave(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case strings.HasSuffix(r.URL.Path, "/manifests/v2"):
			overQuota.Add(1)
			w.Header().Set("Retry-After", "21600")
		case !strings.HasSuffix(r.URL.Path, "/manifests/v1") || refused.Add(1) > 4:
			return false
		}
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	})
	images := o.pull(pull.Options{Jobs: 1}, "app:v1", "app:v2").Images
	require.NoError(t, images[0].Err)
	o.requireTag("app", "v1", image)
	assert.ErrorContains(t, images[1].Err, "raise the limit with `docker login")
	assert.EqualValues(t, 1, overQuota.Load())
}
