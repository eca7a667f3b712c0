//go:build integration

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/push"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const registryLogin = "admin:hunter2"

// lockedRegistry is Debian's docker-registry with TLS and a password.
type lockedRegistry struct {
	*harness.Server
	// caFile is alone in its directory, because skopeo takes a directory of certificates.
	caFile, dockerConfig string
}

func startLockedRegistry(t *testing.T) lockedRegistry {
	dir := t.TempDir()
	r := lockedRegistry{caFile: filepath.Join(t.TempDir(), "ca.crt"), dockerConfig: harness.WriteFile(t, filepath.Join(dir, "config.json"), "{}")}
	t.Setenv("DOCKER_CONFIG", dir)
	key := filepath.Join(dir, "key.pem")
	harness.Run(t, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "1",
		"-subj", "/CN=registry", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", r.caFile)
	hash, err := bcrypt.GenerateFromPassword([]byte("hunter2"), bcrypt.MinCost)
	require.NoError(t, err)
	r.Server = harness.DockerRegistry(t, "REGISTRY_HTTP_TLS_CERTIFICATE="+r.caFile, "REGISTRY_HTTP_TLS_KEY="+key,
		"REGISTRY_AUTH=htpasswd", "REGISTRY_AUTH_HTPASSWD_REALM=test",
		"REGISTRY_AUTH_HTPASSWD_PATH="+harness.WriteFile(t, filepath.Join(dir, "htpasswd"), "admin:"+string(hash)+"\n"))
	return r
}

func (r lockedRegistry) dockerLogin(t *testing.T) {
	harness.WriteFile(t, r.dockerConfig, fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.Address, base64.StdEncoding.EncodeToString([]byte(registryLogin))))
}

func pushCommand(t *testing.T, args ...string) *exec.Cmd {
	return exec.Command(harness.Isotool, append([]string{"push", "--cache-dir", t.TempDir(), "-o", "json", repotest.SampleISO()}, args...)...)
}

func pushed(t *testing.T, cmd *exec.Cmd) (result push.Result) {
	require.NoError(t, json.Unmarshal([]byte(harness.Output(t, cmd)), &result))
	return result
}

// requests counts the matching lines of the registry's own access log, once the log is complete.
func (r lockedRegistry) requests(t *testing.T, pattern string) int {
	marker := fmt.Sprintf("/marker-%d-", len(r.Output()))
	harness.Run(t, "curl", "-s", "--cacert", r.caFile, "https://"+r.Address+marker)
	r.Await(t, "it logged", func() bool { return strings.Contains(r.Output(), marker) })
	return len(regexp.MustCompile(pattern).FindAllString(r.Output(), -1))
}

func TestPushToARegistryWithTLSAndAPassword(t *testing.T) {
	const uploads, mounts = `"PATCH /v2/`, `"POST /v2/\S+mount=\S+ \S+" 201`
	registry := startLockedRegistry(t)
	_, release := repotest.Sample()
	blobs := map[digest.Digest]bool{}
	for _, image := range release.Images() {
		blobs[image.ID()], blobs[image.Layers[0].DiffID()], blobs[image.Layers[1].DiffID()] = true, true, true
	}

	first := pushCommand(t, registry.Address+"/site", "--ca-file", registry.caFile, "--username", "admin", "--password-file", "-")
	first.Stdin = strings.NewReader("hunter2\n")
	result := pushed(t, first)
	assert.EqualValues(t, len(blobs), result.BlobsUploaded)
	assert.Equal(t, len(blobs), registry.requests(t, uploads), "each distinct blob goes up once")
	assert.Equal(t, len(release.Images())-1, registry.requests(t, mounts), "the shared base layer is mounted")

	registry.dockerLogin(t)
	again := pushed(t, pushCommand(t, registry.Address+"/site", "--ca-file", registry.caFile))
	assert.Zero(t, again.BlobsUploaded)
	assert.Equal(t, result.Images, again.Images)
	assert.Equal(t, len(blobs), registry.requests(t, uploads), "a second push uploads no blob")

	for _, image := range release.Images() {
		_, path, _ := strings.Cut(image.Name, "/")
		dir := t.TempDir()
		harness.Run(t, "skopeo", "--insecure-policy", "copy", "-q", "--src-creds", registryLogin, "--src-cert-dir", filepath.Dir(registry.caFile),
			"docker://"+registry.Address+"/site/"+path, "dir:"+dir)
		assert.FileExists(t, filepath.Join(dir, image.ID().Encoded()))
	}
}

func TestPushSaysWhatIsMissing(t *testing.T) {
	registry := startLockedRegistry(t)
	wrong := harness.WriteFile(t, filepath.Join(t.TempDir(), "password"), "hunter3")
	for says, args := range map[string][]string{
		"give the registry's CA with --ca-file": {registry.Address},
		"`; check --username":                   {registry.Address, "--ca-file", registry.caFile},
		"401 Unauthorized":                      {registry.Address, "--ca-file", registry.caFile, "--username", "admin", "--password-file", wrong},
	} {
		process := harness.Start(t, pushCommand(t, args...))
		assert.Equal(t, 1, process.Wait(t))
		assert.Regexp(t, `(?m)^isotool: 127.0.0.1:\d+/.*`+regexp.QuoteMeta(says)+`.*\n\z`, process.Output())
		assert.NotContains(t, process.Output(), "hunter")
	}
}

func TestContainerdPullsPushedImagesThroughOurHostsFile(t *testing.T) {
	registry, hostsDir := startLockedRegistry(t), t.TempDir()
	registry.dockerLogin(t)
	_, release := repotest.Sample()
	image := release.Archives[1].Images[0]
	pushed(t, pushCommand(t, registry.Address+"/site", image.Name, "--ca-file", registry.caFile))

	// The server line keeps containerd from falling back to the real docker.io.
	hosts := harness.WriteFile(t, filepath.Join(hostsDir, "docker.io", "hosts.toml"), fmt.Sprintf("server = %q\n", "http://"+testkit.FreeAddress(t)))
	harness.WriteFile(t, hosts, harness.Run(t, harness.Isotool, "mirror-config", "https://"+registryLogin+"@"+registry.Address,
		"--prefix", "site", "--ca-file", registry.caFile, "--merge", hosts))
	merged, err := os.ReadFile(hosts)
	require.NoError(t, err)
	require.Regexp(t, `\Aserver = "http://127`, string(merged))
	harness.EachContainerd(t, func(t *testing.T, c *harness.Containerd) {
		harness.Output(t, pullThrough(t, c, hostsDir, image.Name))
		requireUnpacked(t, c, image)
	})
}
