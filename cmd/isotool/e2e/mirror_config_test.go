//go:build integration

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin/registries"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// pullThrough returns a pull that can reach only the loopback hosts in hostsDir.
func pullThrough(t *testing.T, c *harness.Containerd, hostsDir, name string) *exec.Cmd {
	pull := c.Ctr("images", "pull", "--hosts-dir", hostsDir, "--platform", "linux/amd64", name)
	// If containerd rejected the file, it would contact the real registry. A dead proxy prevents that.
	deadEnd := "http://" + testkit.FreeAddress(t)
	pull.Env = append(os.Environ(), "HTTPS_PROXY="+deadEnd, "https_proxy="+deadEnd, "NO_PROXY=", "no_proxy=")
	if strings.Contains(pull.Path, "containerd2") {
		pull.Args = slices.Insert(pull.Args, len(pull.Args)-1, "--local")
	}
	return pull
}

// front starts a proxy of target. It answers 401 to what admit refuses, and admit may change the request.
func front(t *testing.T, target string, admit func(*http.Request) bool) string {
	address, err := url.Parse(target)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(address)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !admit(r) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

var repositoryRequest = regexp.MustCompile(`^/(.+)(/(?:manifests|blobs)/[^/]+)$`)

// writeHosts writes certs.d as RKE2 would. Proxies apply the rewrite rules in place of its containerd.
func writeHosts(t *testing.T, file registries.File) string {
	hosts, dir := file.Hosts(), t.TempDir()
	for _, mirrors := range hosts {
		for i, host := range mirrors {
			if len(host.Rewrites) > 0 {
				mirrors[i].URL = front(t, host.URL, func(r *http.Request) bool {
					match := repositoryRequest.FindStringSubmatch(r.URL.Path)
					if match != nil {
						r.URL.Path = "/" + host.Rewrite(match[1]) + match[2]
					}
					return match != nil
				})
			}
		}
	}
	require.NoError(t, hosts.Write(dir, "http://"+testkit.FreeAddress(t)))
	return dir
}

func TestMergedConfigurationsPullFromTheMirrorAndFromTheSite(t *testing.T) {
	_, release := repotest.Sample()
	ours := release.Archives[1].Images[2]
	mirror, site := harness.Serve(t, repotest.SampleISO()), harness.DockerRegistry(t)
	pushed(t, pushCommand(t, site.URL+"/harvester", ours.Name))
	theirs, err := random.Image(100, 1)
	require.NoError(t, err)
	for _, name := range []string{"team/plain:1", "hubcache/team/cached:1"} {
		require.NoError(t, crane.Push(theirs, site.Address+"/"+name))
	}
	locked := front(t, site.URL, func(r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		return password == "hunter2"
	})
	mirror.AwaitOK(t, "/readyz")

	merge := func(name, existing string, args ...string) string {
		file := harness.WriteFile(t, filepath.Join(t.TempDir(), name), existing)
		return harness.Run(t, harness.Isotool, append([]string{"mirror-config", "--merge", file}, args...)...)
	}
	sample := func(name string) string {
		content, err := os.ReadFile(testkit.Path("metadata/mirror/testdata/" + name))
		require.NoError(t, err)
		return strings.NewReplacer("https://depot.site.example:5000", site.URL, "https://harbor.site.example", site.URL,
			"https://a]", site.URL+"]", "https://registry-1.docker.io", "http://"+testkit.FreeAddress(t)).Replace(string(content))
	}
	viaFile := func(existing string, args ...string) string {
		file, err := registries.Parse(merge("registries.yaml", existing, args...))
		require.NoError(t, err)
		return writeHosts(t, file)
	}
	viaSetting := func(giveAgain bool) string {
		var harvester registries.Harvester
		require.NoError(t, harvester.Apply(fmt.Sprintf(`{"Mirrors": {"*": {"Endpoints": [%q]}}, "Configs": {%q: {"Auth": {"Username": "me", "Password": "hunter2"}}}}`,
			locked, strings.TrimPrefix(locked, "http://"))))
		args := []string{mirror.URL}
		if giveAgain {
			args = append(args, "--credentials", harness.WriteFile(t, filepath.Join(t.TempDir(), "secret.yaml"), harvester.Secrets()))
		}
		require.NoError(t, harvester.ApplyManifest(merge("setting.yaml", harvester.Setting(), args...)))
		return writeHosts(t, harvester.OnNodes())
	}
	viaHostsFile := t.TempDir()
	harness.WriteFile(t, filepath.Join(viaHostsFile, "docker.io", "hosts.toml"), merge("hosts.toml", sample("hosts.toml"), mirror.URL))

	const plain, cached = "docker.io/team/plain:1", "docker.io/team/cached:1"
	cases := []struct{ name, hostsDir, siteImage string }{
		{"wildcard", viaFile(sample("wildcard.yaml"), mirror.URL), plain},
		{"rewrite", viaFile(sample("rewrite.yaml"), mirror.URL), cached},
		{"rewrite and another prefix", viaFile(sample("rewrite.yaml"), site.URL, "--prefix", "harvester"), cached},
		{"prefix on the site's registry", viaFile(sample("wildcard.yaml"), site.URL, "--prefix", "harvester"), plain},
		{"rule for another project", viaFile(strings.NewReplacer("(.*)", "^(team/.*)").Replace(sample("rewrite.yaml")), mirror.URL), cached},
		{"anchor", viaFile(sample("anchor.yaml"), mirror.URL, "--origin", "docker.io"), "quay.io/team/plain:1"},
		{"hosts.toml", viaHostsFile, cached},
		{"hidden password", viaSetting(true), plain},
	}
	erased := viaSetting(false)
	harness.EachContainerd(t, func(t *testing.T, c *harness.Containerd) {
		// Each pull resolves the tag anew, and each image is in one place only.
		for _, test := range cases {
			t.Run(test.name, func(t *testing.T) {
				harness.Output(t, pullThrough(t, c, test.hostsDir, ours.Name))
				requireUnpacked(t, c, ours)
				harness.Output(t, pullThrough(t, c, test.hostsDir, test.siteImage))
			})
		}
		_, err := testkit.Output(pullThrough(t, c, erased, plain))
		assert.Error(t, err, "without --credentials the site's password is lost, as the warning says")
	})
}
