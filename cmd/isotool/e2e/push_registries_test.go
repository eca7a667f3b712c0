//go:build integration

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const (
	alpineTag = "/library/alpine:3"
	shellTag  = "/rancher/shell:v0.5.0"
)

var multiArchAlpine = "oci-archive:" + testkit.Path("testdata/archives/multi-arch-alpine.tar")

// pushText pushes from the sample ISO, and returns all that it prints.
func pushText(t *testing.T, wantCode int, args ...string) string {
	t.Helper()
	cmd := exec.Command(harness.Isotool, append([]string{"push", "--cache-dir", t.TempDir(), repotest.SampleISO()}, args...)...)
	cmd.Env = append(os.Environ(), "DOCKER_CONFIG="+t.TempDir())
	cmd.Stdin = strings.NewReader("pw")
	process := harness.Start(t, cmd)
	require.Equal(t, wantCode, process.Wait(t), process.Output())
	return process.Output()
}

func skopeoPut(t *testing.T, from, to string, flags ...string) {
	t.Helper()
	harness.Run(t, "skopeo", append([]string{"--insecure-policy", "copy", "-q", "--dest-tls-verify=false", from, "docker://" + to}, flags...)...)
}

// imageID returns the ID of the image that a node of the architecture would get.
func imageID(t *testing.T, ref, architecture string) string {
	t.Helper()
	image, err := crane.Pull(ref, crane.WithPlatform(&v1.Platform{OS: "linux", Architecture: architecture}))
	require.NoError(t, err)
	id, err := image.ConfigName()
	require.NoError(t, err)
	return id.String()
}

func tagDigest(t *testing.T, ref string) string {
	t.Helper()
	digest, err := crane.Digest(ref)
	require.NoError(t, err)
	return digest
}

// requireSample checks the sample's images whose names hold the text.
func requireSample(t *testing.T, prefix, inName string) {
	t.Helper()
	_, release := repotest.Sample()
	checked := 0
	for _, image := range release.Images() {
		if _, path, _ := strings.Cut(image.Name, "/"); strings.Contains(image.Name, inName) {
			require.Equal(t, image.ID().String(), imageID(t, prefix+"/"+path, "amd64"))
			checked++
		}
	}
	require.NotZero(t, checked)
}

func TestPushNeverDropsAnotherArchitecture(t *testing.T) {
	t.Parallel()
	registry := harness.DockerRegistry(t)
	multi := registry.Address + "/source/alpine:3"
	skopeoPut(t, multiArchAlpine, multi, "--all")
	arm64 := imageID(t, multi, "arm64")
	for prefix, put := range map[string]func(tag string){
		"index":      func(tag string) { skopeoPut(t, multiArchAlpine, tag, "--all") },
		"arm64-only": func(tag string) { skopeoPut(t, multiArchAlpine, tag, "--override-arch=arm64") },
		"docker":     func(tag string) { skopeoPut(t, multiArchAlpine, tag, "--override-arch=arm64", "--format=v2s2") },
	} {
		site := registry.Address + "/" + prefix
		put(site + alpineTag)
		before := tagDigest(t, site+alpineTag)
		assert.Contains(t, pushText(t, 0, site, "alpine"), "held "+before+" before, and still serves linux/arm64")
		requireSample(t, site, alpineTag)
		assert.Equal(t, arm64, imageID(t, site+alpineTag, "arm64"))

		joined := tagDigest(t, site+alpineTag)
		assert.NotContains(t, pushText(t, 0, site, "alpine"), "warning")
		assert.Equal(t, joined, tagDigest(t, site+alpineTag))

		pushText(t, 0, site, "alpine", "--layers", "original")
		assert.NotEqual(t, joined, tagDigest(t, site+alpineTag), "the zstd layers make way")
		assert.Equal(t, arm64, imageID(t, site+alpineTag, "arm64"))
	}
}

func TestPushToImmutableTags(t *testing.T) {
	t.Parallel()
	registry := harness.DockerRegistry(t)
	pushText(t, 0, registry.Address+"/source", "rancher/shell", "--layers", "original")
	for status, code := range map[int]string{http.StatusPreconditionFailed: "PRECONDITION", http.StatusBadRequest: "TAG_INVALID", http.StatusForbidden: "DENIED"} {
		prefix := fmt.Sprint("/i", status)
		site, front := registry.Address+prefix, startFront(t, registry, immutableTags(status, code))+prefix
		skopeoPut(t, "docker://"+registry.Address+"/source"+shellTag, site+shellTag, "--src-tls-verify=false")
		skopeoPut(t, multiArchAlpine, site+alpineTag, "--override-arch=amd64")
		shell := tagDigest(t, site+shellTag)

		output := pushText(t, 1, front)
		assert.Regexp(t, alpineTag+": the tag was left as it is: it holds another image.*immutable.*have the tag deleted", output)
		assert.NotRegexp(t, "run it again|"+shellTag, output)
		requireSample(t, site, "rancher/")

		assert.Regexp(t, shellTag+` \(has this image already\)`, pushText(t, 0, front, "rancher/*"))
		assert.Equal(t, shell, tagDigest(t, site+shellTag))
	}
}

func TestPushSlowsDownForNginxsRateLimit(t *testing.T) {
	t.Parallel()
	registry := harness.DockerRegistry(t)
	pushText(t, 0, startNginxFront(t, registry, "; limit_req zone=z burst=20 nodelay")+"/burst")
	requireSample(t, registry.Address+"/burst", "")
	pushText(t, 0, startNginxFront(t, registry, "; limit_req zone=z")+"/strict", "alpine")
	requireSample(t, registry.Address+"/strict", alpineTag)
}

func TestPushGivesTheSizeOfABlobThatAProxyRefuses(t *testing.T) {
	t.Parallel()
	const limit = 8192
	registry := harness.DockerRegistry(t)
	readsFirst := startFront(t, registry, func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.ContentLength <= limit {
			registry.ServeHTTP(w, r)
		} else if r.Write(io.Discard) == nil {
			http.Error(w, "<html><body>too large</body></html>", http.StatusRequestEntityTooLarge)
		}
	})
	for _, front := range []string{readsFirst, startNginxFront(t, registry, fmt.Sprint("; client_max_body_size ", limit))} {
		output := pushText(t, 1, front+"/l")
		match := regexp.MustCompile(`a blob of .* \((\d+) bytes\).*413.*raise or lift the proxy's limit`).FindStringSubmatch(output)
		require.NotNil(t, match, output)
		size, _ := strconv.Atoi(match[1])
		assert.Greater(t, size, limit)
		assert.NotRegexp(t, "<html|run it again|_state", output)
	}
}

func TestPushToARegistryThatHidesUnscannedImages(t *testing.T) {
	t.Parallel()
	registry := harness.DockerRegistry(t)
	for status, code := range map[int]string{http.StatusPreconditionFailed: "PROJECTPOLICYVIOLATION", http.StatusForbidden: "DENIED"} {
		prefix := fmt.Sprint("/s", status)
		site, front := registry.Address+prefix, startFront(t, registry, hidesUnscanned(status, code))+prefix
		for range 2 {
			output := pushText(t, 0, front)
			assert.Regexp(t, "policy forbade reading back.*"+code, output)
			assert.NotRegexp(t, "checked [1-9]", output)
			requireSample(t, site, "")
		}

		skopeoPut(t, multiArchAlpine, site+"/theirs"+alpineTag, "--all")
		theirs := tagDigest(t, site+"/theirs"+alpineTag)
		assert.Contains(t, pushText(t, 1, front+"/theirs", "alpine"), "may have other platforms")
		assert.Equal(t, theirs, tagDigest(t, site+"/theirs"+alpineTag))
	}
}

func TestPushRenewsATokenAtAnyStep(t *testing.T) {
	t.Parallel()
	registry := harness.DockerRegistry(t)
	for i, step := range []string{"PATCH /uploads/", "POST /uploads/", "PUT /uploads/", "PUT /manifests/", "HEAD /blobs/"} {
		method, path, _ := strings.Cut(step, " ")
		prefix := fmt.Sprint("/t", i)
		front := startFront(t, registry, expiringTokens(method, path))
		pushText(t, 0, front+prefix, "rancher/shell", "--username", "robot$site+ci", "--password-file", "-")
		requireSample(t, registry.Address+prefix, shellTag)
		if i == 0 {
			assert.Contains(t, pushText(t, 1, front+prefix, "--username", "other", "--password-file", "-"), "bad login")
		}
	}
}

// selfSigned returns a certificate for CN=localhost and its key.
func selfSigned(t *testing.T, args ...string) (cert, key string) {
	cert, key = filepath.Join(t.TempDir(), "tls.crt"), filepath.Join(t.TempDir(), "tls.key")
	harness.Run(t, "openssl", append([]string{"req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2",
		"-subj", "/CN=localhost", "-keyout", key, "-out", cert}, args...)...)
	return cert, key
}

func tlsDirectives(cert, key string) string {
	return fmt.Sprintf("ssl; ssl_certificate %s; ssl_certificate_key %s", cert, key)
}

func TestACertificateWithoutTheNameIsNotBlamedOnItsCA(t *testing.T) {
	t.Parallel()
	registry := harness.DockerRegistry(t)
	for _, names := range [][]string{nil, {"-addext", "subjectAltName=DNS:registry.example"}, {"-addext", "subjectAltName=IP:127.0.0.1"}} {
		cert, key := selfSigned(t, names...)
		front := strings.Replace(startNginxFront(t, registry, tlsDirectives(cert, key)), "127.0.0.1", "localhost", 1)
		source := harness.Start(t, exec.Command(harness.Isotool, "inspect", "https://"+front+"/a.iso", "--ca-file", cert))
		assert.Equal(t, 1, source.Wait(t))
		for _, output := range []string{pushText(t, 1, front+"/c", "--ca-file", cert, "alpine"), source.Output()} {
			assert.Contains(t, output, "the certificate lacks the name localhost")
			assert.NotContains(t, output, "--ca-file")
		}
	}
}

func TestPushPresentsAClientCertificate(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t, "-addext", "subjectAltName=IP:127.0.0.1")
	client, clientKey := selfSigned(t)
	stranger, strangerKey := selfSigned(t)
	both := harness.WriteFile(t, filepath.Join(t.TempDir(), "both.pem"), "\ufeff"+strings.ReplaceAll(harness.Run(t, "cat", client, clientKey), "\n", "\r\n"))
	for _, address := range []string{
		startNginxFront(t, harness.DockerRegistry(t), tlsDirectives(cert, key)+"; ssl_verify_client on; ssl_client_certificate "+client),
		harness.DockerRegistry(t, "REGISTRY_HTTP_TLS_CERTIFICATE="+cert, "REGISTRY_HTTP_TLS_KEY="+key, "REGISTRY_HTTP_TLS_CLIENTCAS=["+client+"]").Address,
	} {
		push := func(wantCode int, flags ...string) string {
			return pushText(t, wantCode, append(flags, address+"/m", "alpine", "--ca-file", cert)...)
		}
		assert.Contains(t, push(1), "--client-cert")
		assert.Contains(t, push(1, "--client-cert", stranger, "--client-key", strangerKey), "wants a valid client certificate")
		assert.Contains(t, push(1, "--client-cert", client, "--client-key", strangerKey), "not a usable client certificate")
		push(0, "--client-cert", client, "--client-key", clientKey)
		push(0, "--client-cert", both)
	}
}

func TestPushPrintsRulesWithTheSchemeThatItUsed(t *testing.T) {
	t.Parallel()
	registry := harness.DockerRegistry(t)
	cert, key := selfSigned(t, "-addext", "subjectAltName=IP:127.0.0.1")
	secure := startNginxFront(t, registry, tlsDirectives(cert, key))
	for url, args := range map[string][]string{
		"http://" + registry.Address: {registry.Address + "/p"},
		"https://" + secure:          {secure + "/p", "--plain-http", "--ca-file", cert},
	} {
		output := pushText(t, 0, append(args, "alpine")...)
		assert.Contains(t, output, `endpoint: ["`+url+`"]`)
		assert.Contains(t, output, "mirror-config "+url+" ")
	}
	assert.Regexp(t, "no registry answers there: .*refused; check the address", pushText(t, 1, testkit.FreeAddress(t)))
}
