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
	t.Parallel()
	require.NoError(t, buildOnce())
	nodes := rig.Up(t, rig.Options{Nodes: 1})
	program := filepath.Join(nodes.Dir, "isotool")
	require.NoError(t, os.WriteFile(program, readFile(t, filepath.Join(programsDir(), "isotool")), 0o755))
	onNode := func(args ...string) string {
		out, err := rig.Output(nodes.NodeCommand(t.Context(), "node1", append([]string{program}, args...)...))
		require.NoError(t, err)
		return out
	}
	kubectl := func(args ...string) string {
		out, err := nodes.Kubectl(t.Context(), args...)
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
	onNode("preload", "--repo", serveToNodes(t, nodes, old), "--threshold", "100")
	runPod("old", harvesterImage+old.Version)

	url := serveToNodes(t, nodes, next)
	assert.NotContains(t, onNode("preload", "--repo", url, "--threshold", "100", "--host-root", "/", "--dry-run"), "unpacking 0 B",
		"the estimate must include unpacking the new version of the pod's image")
	onNode("preload", "--repo", url, "--threshold", "100", "--host-root", "/", "--pin")
	assert.Regexp(t, `keep +`+harvesterImage+old.Version+` +used by container of pod default/old`,
		onNode("cleanup", "--repo", url, "--from", old.Version, "--yes"))
	onNode("audit", "--repo", url)

	runPod("zstd", harvesterImage+next.Version)
	runPod("plain", rke2Image+next.Version)
	assert.Regexp(t, "^sha256:", kubectl("get", "pod", "zstd", "-o", "jsonpath={.status.containerStatuses[0].imageID}"),
		"with a repo digest as image ID, KubeVirt would ask other nodes for a name that they lack")
	kubectl("run", "removed", "--image", fleetImage+old.Version, "--image-pull-policy", "Never", "--command", "--", "true")
	kubectl("wait", "pod/removed", "--for", "jsonpath={.status.containerStatuses[0].state.waiting.reason}=ErrImageNeverPull", "--timeout", "3m")
}

func serveToNodes(t *testing.T, nodes *rig.Cluster, r *release) (url string) {
	t.Helper()
	source, err := isotool.Open(t.Context(), r.Dir(t), isotool.Options{})
	require.NoError(t, err)
	opened, err := repo.ReadRelease(source)
	require.NoError(t, err)
	handler, err := server.New(server.Config{Releases: []server.Release{{Release: opened}}, CacheDir: t.TempDir()})
	require.NoError(t, err)
	listener, err := nodes.Listen()
	require.NoError(t, err)
	httpServer := &http.Server{Handler: handler}
	go func() { _ = httpServer.Serve(listener) }() // Serve returns an error after Close.
	t.Cleanup(func() { assert.NoError(t, errors.Join(httpServer.Close(), handler.Close(), source.Close())) })
	return "http://" + listener.Addr().String()
}
