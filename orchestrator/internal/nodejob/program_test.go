//go:build integration

package nodejob

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

// mirrorOffering serves a program with a password, behind a proxy that adds a prefix.
func mirrorOffering(t *testing.T, program string) Mirror {
	releases, err := server.OpenReleases(t.Context(), []string{repotest.SampleISO()}, server.OpenOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, releases[0].Source().Close()) })
	hash, err := bcrypt.GenerateFromPassword([]byte(`s3"cret`), bcrypt.MinCost)
	require.NoError(t, err)
	users := filepath.Join(t.TempDir(), "htpasswd")
	require.NoError(t, os.WriteFile(users, append([]byte("node:"), hash...), 0o600))
	proxy := httptest.NewUnstartedServer(nil)
	external := &url.URL{Scheme: "http", Host: proxy.Listener.Addr().String(), Path: "/mirror"}
	handler, err := server.New(server.Config{
		Releases: releases, CacheDir: t.TempDir(), LazyIndex: true, Programs: []string{program}, HtpasswdFile: users, ExternalURL: external,
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, handler.Close()) })
	proxy.Config.Handler = http.StripPrefix(external.Path, handler)
	proxy.Start()
	t.Cleanup(proxy.Close)
	return Mirror{URL: external.String() + "/releases/v1.8.0/", Username: "node", Password: `s3"cret`}
}

// runBootstrap runs a node's script with this machine's bash and curl, and a folder for the pod's root.
func runBootstrap(t *testing.T, mirror Mirror, build program) (output string, code int) {
	pod := t.TempDir()
	for _, dir := range []string{programDir, secretDir, "dev"} {
		require.NoError(t, os.MkdirAll(filepath.Join(pod, dir), 0o700))
	}
	secret, err := mirror.secretData()
	require.NoError(t, err)
	for name, data := range secret {
		require.NoError(t, os.WriteFile(filepath.Join(pod, secretDir, name), data, 0o400))
	}
	cmd := exec.Command("bash", "-c", bootstrapScript, "bootstrap", pod, build.url, build.digest.Encoded())
	cmd.Env = []string{}
	text, _ := cmd.CombinedOutput()
	return string(text), cmd.ProcessState.ExitCode()
}

func TestANodeRunsOnlyTheListedProgram(t *testing.T) {
	mirror := mirrorOffering(t, testkit.TinyIsotool{Version: "v1.2.3"}.Build(t))
	programs, err := mirror.programs(t.Context())
	require.NoError(t, err)
	build := programs[runtime.GOARCH]

	output, code := runBootstrap(t, mirror, build)
	assert.Zero(t, code, output)
	assert.Contains(t, output, "tiny isotool v1.2.3")

	output, code = runBootstrap(t, Mirror{URL: mirror.URL}, build)
	assert.Equal(t, exitBootstrap, code)
	assert.Contains(t, output, "401")

	output, code = runBootstrap(t, mirror, program{url: build.url, digest: digest.FromString("another build")})
	assert.Equal(t, exitBootstrap, code)
	assert.NotContains(t, output, "tiny isotool")
}

func TestAProgramThatCannotStartOnTheNodeSaysWhatToServe(t *testing.T) {
	mirror := mirrorOffering(t, testkit.TinyIsotool{Library: "libabsent.so.1"}.Build(t))
	programs, err := mirror.programs(t.Context())
	require.NoError(t, err)
	output, code := runBootstrap(t, mirror, programs[runtime.GOARCH])
	assert.Equal(t, exitBootstrap, code)
	assert.Regexp(t, "libabsent.so.1.*upgrade-repo-linux-"+runtime.GOARCH+".tar.gz.*--program", output)
}
