//go:build integration

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

const (
	criPin  = "io.cri-containerd.pinned"
	rke2Dir = "var/lib/rancher/rke2/agent/images"
)

// testNode is a containerd and the repo that it is upgraded from.
type testNode struct {
	*harness.Containerd
	t    *testing.T
	repo string
}

func onEachContainerd(t *testing.T, release repotest.Release, test func(*testing.T, testNode)) {
	server := harness.Serve(t, release.Dir(t))
	server.AwaitOK(t, "/readyz/registry")
	harness.EachContainerd(t, func(t *testing.T, c *harness.Containerd) { test(t, testNode{c, t, server.URL}) })
}

func (n testNode) command(verb string, args ...string) *exec.Cmd {
	line := []string{verb, "--containerd", n.Socket, "-o", "json"}
	if n.repo != "" {
		line = append(line, "--repo", n.repo)
	}
	if verb == "preload" {
		// How full this machine's disk is must not matter.
		line = append(line, "--threshold", "100")
	}
	return exec.Command(harness.Isotool, append(line, args...)...)
}

// nodeRun runs a node verb to the given exit code, and returns its result and its stderr.
func nodeRun[T any](n testNode, code int, verb string, args ...string) (result T, message string) {
	n.t.Helper()
	var stderr bytes.Buffer
	cmd := n.command(verb, args...)
	cmd.Stderr = &stderr
	stdout, _ := cmd.Output() // the exit code is checked next
	require.Equal(n.t, code, cmd.ProcessState.ExitCode(), "%s\n%s", cmd, &stderr)
	if len(stdout) > 0 || code == 0 {
		require.NoError(n.t, json.Unmarshal(stdout, &result))
	}
	return result, stderr.String()
}

func (n testNode) preload(args ...string) api.PreloadResult {
	n.t.Helper()
	result, _ := nodeRun[api.PreloadResult](n, 0, "preload", args...)
	return result
}

func (n testNode) cleanup(args ...string) api.CleanupResult {
	n.t.Helper()
	result, _ := nodeRun[api.CleanupResult](n, 0, "cleanup", args...)
	return result
}

// requireClean audits the node after a forced collection, and hashes every blob on its disk.
func (n testNode) requireClean() {
	n.t.Helper()
	n.Collect(n.t)
	nodeRun[api.AuditResult](n, 0, "audit")
	n.blobs()
}

// blobs returns the sizes of the content store's files, having checked each against its name.
func (n testNode) blobs() map[digest.Digest]int64 {
	n.t.Helper()
	files, err := filepath.Glob(n.blobFile("sha256:*"))
	require.NoError(n.t, err)
	sizes := map[digest.Digest]int64{}
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(n.t, err)
		require.Equal(n.t, filepath.Base(file), digest.FromBytes(data).Encoded())
		sizes[digest.FromBytes(data)] = int64(len(data))
	}
	return sizes
}

func (n testNode) blobFile(blob digest.Digest) string {
	return filepath.Join(n.ContentDir(), "blobs", "sha256", blob.Encoded())
}

func (n testNode) ctr(args ...string) string {
	n.t.Helper()
	return harness.Output(n.t, n.Ctr(args...))
}

// install loads archives as Harvester's installer does.
func (n testNode) install(archives ...repotest.Archive) {
	n.t.Helper()
	for _, archive := range archives {
		if archive.Group != "agent" {
			cmd := n.Ctr("images", "import", "--no-unpack", "-")
			cmd.Stdin = bytes.NewReader(archive.Tar())
			harness.Output(n.t, cmd)
		}
	}
	n.AwaitCRI(n.t)
}

func (n testNode) removeEverything() {
	n.t.Helper()
	for name := range n.Images(n.t) {
		require.NoError(n.t, n.Client.ImageService().Delete(n.t.Context(), name))
	}
	n.Collect(n.t)
}

// behind puts a proxy between the node and its repo.
func (n testNode) behind(handle func(w http.ResponseWriter, r *http.Request, repo http.Handler)) testNode {
	target, err := url.Parse(n.repo)
	require.NoError(n.t, err)
	repo := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, repo) }))
	n.t.Cleanup(proxy.Close)
	n.repo = proxy.URL
	return n
}

func (n testNode) withoutRepo() testNode {
	n.repo = ""
	return n
}

// relay passes an answer on with another body, and cuts the connection if that is shorter.
func relay(w http.ResponseWriter, r *http.Request, repo http.Handler, change func([]byte) []byte) {
	answer := httptest.NewRecorder()
	repo.ServeHTTP(answer, r)
	for key, values := range answer.Header() {
		w.Header()[key] = values
	}
	w.WriteHeader(answer.Code)
	_, _ = w.Write(change(answer.Body.Bytes())) // the client may have been killed
}

func loadedImages(release repotest.Release) (images []repotest.Image) {
	for _, archive := range release.Archives {
		if archive.Group != "agent" {
			images = append(images, archive.Images...)
		}
	}
	return images
}

// bulkyRelease is the sample with layers of several chunks, so that transfers can be cut in the middle.
func bulkyRelease() repotest.Release {
	_, release := repotest.Sample()
	for i := range uint64(4) {
		archive := &release.Archives[i%2*2]
		archive.Images = append(slices.Clone(archive.Images), repotest.Image{
			Name:   fmt.Sprintf("docker.io/rancher/bulky:v%d", i),
			Layers: []repotest.Layer{repotest.Tar(repotest.File{Path: "noise", Data: repotest.Noise(i, 3<<20)})},
		})
	}
	return release
}

func readReport(t *testing.T, path string) (report api.NodeReport) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &report))
	return report
}
