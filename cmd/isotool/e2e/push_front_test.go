//go:build integration

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
)

// habit stands in for one behaviour of Harbor and other registries that cannot run here. It
// answers a request itself, or passes it to the real docker-registry behind it.
type habit func(w http.ResponseWriter, r *http.Request, registry http.Handler)

// startFront returns the address of a proxy for registry that has the habit.
func startFront(t *testing.T, registry *harness.Server, behave habit) string {
	backend, err := url.Parse(registry.URL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(backend)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { behave(w, r, proxy) }))
	t.Cleanup(front.Close)
	return front.Listener.Addr().String()
}

func registryError(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"errors":[{"code":%q,"message":%q}]}`, code, message)
}

// hasManifest reports whether the request is for a manifest that the registry has.
func hasManifest(r *http.Request, registry http.Handler) bool {
	if !strings.Contains(r.URL.Path, "/manifests/") {
		return false
	}
	head, answer := httptest.NewRequestWithContext(r.Context(), http.MethodHead, r.URL.Path, nil), httptest.NewRecorder()
	head.Header.Set("Accept", "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, "+
		"application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json")
	registry.ServeHTTP(answer, head)
	return answer.Code == http.StatusOK
}

func immutableTags(status int, code string) habit {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Method == http.MethodPut && !strings.Contains(r.URL.Path, "sha256:") && hasManifest(r, registry) {
			registryError(w, status, code, "this tag is immutable")
			return
		}
		registry.ServeHTTP(w, r)
	}
}

func hidesUnscanned(status int, code string) habit {
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Method != http.MethodPut && hasManifest(r, registry) {
			registryError(w, status, code, "not scanned yet")
			return
		}
		registry.ServeHTTP(w, r)
	}
}

// expiringTokens wants a token for the repository. All tokens expire just before the first
// request that has the method and whose path holds the text.
func expiringTokens(method, inPath string) habit {
	var mu sync.Mutex
	scopes, issued, expired := map[string]string{}, 0, false
	allowed := func(w http.ResponseWriter, r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		if r.URL.Path == "/token" {
			if user, password, _ := r.BasicAuth(); user != "robot$site+ci" || password != "pw" {
				registryError(w, http.StatusUnauthorized, "UNAUTHORIZED", "bad login")
				return false
			}
			issued++
			scopes[fmt.Sprint("Bearer t", issued)] = strings.Join(r.URL.Query()["scope"], " ")
			fmt.Fprintf(w, `{"token":"t%d"}`, issued)
			return false
		}
		if !expired && r.Method == method && strings.Contains(r.URL.Path, inPath) {
			expired = true
			clear(scopes)
		}
		repository, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/blobs/")
		repository, _, _ = strings.Cut(repository, "/manifests/")
		if strings.Contains(scopes[r.Header.Get("Authorization")], "repository:"+repository+":") {
			return true
		}
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token",service="front",scope="repository:%s:pull,push"`, r.Host, repository))
		registryError(w, http.StatusUnauthorized, "UNAUTHORIZED", "token wanted")
		return false
	}
	return func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if allowed(w, r) {
			registry.ServeHTTP(w, r)
		}
	}
}

// startNginxFront puts nginx before the registry. The server's directives follow its listen address.
func startNginxFront(t *testing.T, registry *harness.Server, server string) string {
	return harness.NginxWith(t, func(address string) string {
		return fmt.Sprintf(`client_max_body_size 0; limit_req_zone $binary_remote_addr zone=z:1m rate=20r/s; limit_req_status 429;
			server { listen %s %s; location / { proxy_pass %s; proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Proto $scheme; } }`,
			address, server, registry.URL)
	}).Address
}
