package server_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
	"github.com/harvester-upgrade-repo/upgrade-repo/server/internal/servertest"
)

var nextLink = regexp.MustCompile(`^<(.+)>; rel="next"$`)

// listAll follows the links of a list of repositories or tags, as a registry's client does.
func listAll(t *testing.T, location string) (names []string, pages int) {
	for location != "" {
		response, err := http.Get(location)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusOK, response.StatusCode, location)
		var page struct{ Repositories, Tags []string }
		require.NoError(t, json.Unmarshal(body, &page))
		names, pages, location = append(append(names, page.Repositories...), page.Tags...), pages+1, ""
		if link := nextLink.FindStringSubmatch(response.Header.Get("Link")); link != nil {
			assert.NotContains(t, link[1], "secret")
			next, err := response.Request.URL.Parse(link[1])
			require.NoError(t, err)
			location = next.String()
		}
	}
	return names, pages
}

func TestLinksWorkBehindAPathPrefix(t *testing.T) {
	var versions []repotest.Image
	for _, tag := range []string{"v1", "v2", "v3"} {
		versions = append(versions, repotest.Image{Name: "quay.io/team/app:" + tag, Architecture: "amd64", Layers: []repotest.Layer{repotest.NewLayer(1, 100)}})
	}
	extra := servertest.WriteTemp(t, "app.tar.zst", repotest.Archive{Images: versions}.Bytes())
	for _, given := range []string{"/mirror", "/mirror/", "/site/a%20b", "/iso"} {
		t.Run(given, func(t *testing.T) {
			routes := http.NewServeMux()
			proxy := httptest.NewServer(routes)
			defer proxy.Close()
			external, err := url.Parse(proxy.URL + given)
			require.NoError(t, err)
			prefix := external.JoinPath("v2", "..")
			external.User = url.UserPassword("admin", "secret")
			s := servertest.Start(t, server.Config{ExternalURL: external, Extras: []string{extra}})
			s.AwaitStatus("/readyz/registry", http.StatusOK)
			routes.Handle(prefix.EscapedPath()+"/", http.StripPrefix(prefix.Path, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Listener.Addr().String()})))

			for _, list := range []string{"/v2/_catalog?", "/releases/v1.8.0/v2/_catalog?", "/v2/team/app/tags/list?ns=quay.io&"} {
				want, _ := listAll(t, s.URL+list)
				for _, base := range []string{prefix.String(), s.URL} {
					got, pages := listAll(t, base+list+"n=2")
					assert.Equal(t, want, got, base+list)
					assert.Greater(t, pages, 1)
				}
			}
			for _, link := range []string{prefix.String() + "/releases/v1.8.0", prefix.String() + "/harvester-iso/bundle", s.Version("/version.yaml").ISOURL} {
				response, err := http.Head(link)
				require.NoError(t, err)
				require.NoError(t, response.Body.Close())
				assert.Equal(t, http.StatusOK, response.StatusCode, link)
			}
		})
	}
}
