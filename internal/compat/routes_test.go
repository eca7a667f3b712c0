//go:build compat && integration

package compat

import (
	"bytes"
	"compress/gzip"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// requests reaches the routes that openapi.yaml does not list, and those that need a query. The
// transfers and the miss come before the API's routes, which tell of them.
var requests = []string{
	"/", "/page/icon.svg", "/healthz", "/readyz", "/readyz/registry", "/absent",
	"/harvester-iso", "/harvester-iso/", "/harvester-iso/harvester-release.yaml", "/harvester-iso/bundle//metadata.yaml",
	"/harvester-iso/rootfs.squashfs", "/harvester-iso/absent",
	"/iso/new.iso", "/iso/absent.iso", "/version.yaml",
	"/charts", "/charts/", "/charts/index.yaml", "/charts/tool-1.0.0.tgz", "/charts/absent.tgz",
	"/v2", "/v2/", "/v2/_catalog", "/v2/rancher/shell/tags/list", "/v2/rancher/shell/manifests/v0.5.0",
	"/v2/rancher/shell/manifests/v0.5.0?ns=docker.io", "/v2/rancher/shell/manifests/$MANIFEST", "/v2/rancher/shell/blobs/$LAYER",
	"/v2/rancher/shell/manifests/absent", "/v2/rancher/shell/blobs/sha256:0",
	"/api/v1/files?path=bundle", "/api/v1/files?path=absent",
	"/api/v1/eligibility?from=v1.7.1&arch=amd64", "/api/v1/eligibility?from=v1.6.0",
	"/api/v1/diff?from=v1.7.1", "/api/v1/diff?from=v1.0.0",
	"/api/v1/cleanup?from=v1.7.1", "/api/v1/cleanup?from=all-previous", "/api/v1/cleanup?from=v1.0.0",
	"/metrics",
}

var methods = []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions}

func TestRoutesAndServerMetrics(t *testing.T) {
	t.Parallel()
	compareFacts(t, func(t *testing.T, v version) facts {
		s := newSession(t, v, "isotool", sampleFolder(t))
		s.write("tool.tgz", packagedChart(t))
		server := s.serve("old.iso new.iso --extra tool.tgz")
		for _, path := range []string{"/releases/v1.7.1/readyz/registry", "/version.yaml"} {
			server.AwaitOK(t, path)
		}
		for _, image := range decode[api.Images](t, get(t, server.URL+"/api/v1/images")).Images {
			if image.Name == "docker.io/rancher/shell:v0.5.0" {
				s.variables["MANIFEST"], s.variables["LAYER"] = image.Manifest.Digest.String(), image.Layers[0].Blob.Digest.String()
			}
		}
		description, err := openapi3.NewLoader().LoadFromData(get(t, server.URL+"/api/v1/openapi.yaml"))
		require.NoError(t, err)
		for _, path := range slices.Concat(requests, slices.Sorted(maps.Keys(description.Paths.Map()))) {
			s.recordRoute(server.URL, path)
			s.recordRoute(server.URL, "/releases/v1.8.0"+path)
		}
		s.recordRoute(server.URL, "/releases/v1.8.0")
		require.NoError(t, s.seen.addMetrics(get(t, server.URL+"/metrics")))
		return s.seen
	})
}

func (s *session) recordRoute(server, path string) {
	for _, method := range methods {
		var body string
		if method == http.MethodPost {
			body = `{"images": [{"name": "rancher/shell:v0.5.0"}]}`
		}
		name := method + " " + path
		got := ask(s.t, method, server+os.Expand(path, func(name string) string { return s.variables[name] }), body)
		if testing.Verbose() && method == http.MethodGet {
			s.t.Logf("%s: %d %s", name, got.status, got.mediaType)
		}
		// A later version may start to take a method.
		if got.status == http.StatusMethodNotAllowed {
			continue
		}
		s.seen[name] = strconv.Itoa(got.status) + " " + got.mediaType
		if strings.Contains(got.mediaType, "json") {
			assert.NoError(s.t, s.seen.addShape(name, got.body), name)
		}
	}
}

func packagedChart(t *testing.T) []byte {
	var packaged bytes.Buffer
	writer := gzip.NewWriter(&packaged)
	_, err := writer.Write(repotest.Tar(repotest.File{Path: "tool/Chart.yaml", Data: []byte("apiVersion: v2\nname: tool\nversion: 1.0.0\n")}))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return packaged.Bytes()
}
