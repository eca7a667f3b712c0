//go:build cluster

package clustertest

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/rig"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/server"
)

// TestKubeletRunsPreloadedImages uses the node verbs by hand, with no manager.
func TestKubeletRunsPreloadedImages(t *testing.T) {
	require.NoError(t, buildOnce())
	cluster := rig.Up(t, rig.Options{Nodes: 1})
	program := filepath.Join(cluster.Dir, "isotool")
	require.NoError(t, os.WriteFile(program, readFile(t, filepath.Join(programsDir(), "isotool")), 0o755))
	onNode := func(args ...string) string {
		out, err := rig.Output(cluster.NodeCommand(t.Context(), "node1", append([]string{program}, args...)...))
		require.NoError(t, err)
		return out
	}
	kubectl := func(args ...string) string {
		out, err := cluster.Kubectl(t.Context(), args...)
		require.NoError(t, err)
		return out
	}
	runPod := func(pod, image string) {
		kubectl("run", pod, "--image", image, "--image-pull-policy", "Never", "--restart", "Never", "--command", "--", "cat", "/name")
		kubectl("wait", "pod/"+pod, "--for", "jsonpath={.status.phase}=Succeeded", "--timeout", "3m")
		assert.Equal(t, image, kubectl("logs", pod))
	}

	old, next := newRelease(t, firstVersion), newRelease(t, nextVersion(firstVersion))
	next.Earlier = map[string][]string{old.Version: old.Names()}
	onNode("preload", "--repo", serveToNodes(t, cluster, old), "--threshold", "100")
	runPod("old", harvesterImage+old.Version)

	url := serveToNodes(t, cluster, next)
	assert.NotContains(t, onNode("preload", "--repo", url, "--threshold", "100", "--host-root", "/", "--dry-run"), "unpacking 0 B",
		"the repository of the pod counts towards unpacking")
	onNode("preload", "--repo", url, "--threshold", "100", "--host-root", "/", "--pin")
	assert.Regexp(t, `keep +`+harvesterImage+old.Version+` +used by container of pod default/old`,
		onNode("cleanup", "--repo", url, "--from", old.Version, "--yes"))
	onNode("audit", "--repo", url)

	runPod("zstd", harvesterImage+next.Version)
	runPod("plain", rke2Image+next.Version)
	assert.Regexp(t, "^sha256:", kubectl("get", "pod", "zstd", "-o", "jsonpath={.status.containerStatuses[0].imageID}"),
		"KubeVirt would ask another node for a digest name")
	kubectl("run", "removed", "--image", fleetImage+old.Version, "--image-pull-policy", "Never", "--command", "--", "true")
	kubectl("wait", "pod/removed", "--for", "jsonpath={.status.containerStatuses[0].state.waiting.reason}=ErrImageNeverPull", "--timeout", "3m")
}

func serveToNodes(t *testing.T, cluster *rig.Cluster, r *release) (url string) {
	t.Helper()
	source, err := isotool.Open(t.Context(), r.Dir(t), isotool.Options{})
	require.NoError(t, err)
	opened, err := repo.ReadRelease(source)
	require.NoError(t, err)
	handler, err := server.New(server.Config{Releases: []server.Release{{Release: opened}}, CacheDir: t.TempDir()})
	require.NoError(t, err)
	listener, err := cluster.Listen()
	require.NoError(t, err)
	httpServer := &http.Server{Handler: handler}
	go func() { _ = httpServer.Serve(listener) }() // it ends with Close
	t.Cleanup(func() { assert.NoError(t, errors.Join(httpServer.Close(), handler.Close(), source.Close())) })
	return "http://" + listener.Addr().String()
}
