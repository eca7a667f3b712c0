//go:build cluster

package export_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/rig"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/export"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/catalogtest"
)

// dockerd runs inside a node, where what it does to mounts, cgroups and the network is harmless.
func TestRealDockerLoadsAnExport(t *testing.T) {
	cluster := rig.Up(t, rig.Options{})
	onNode := func(args ...string) (string, error) {
		return rig.Output(cluster.NodeCommand(t.Context(), "node1", args...))
	}
	unpacked := filepath.Join(testkit.Tools(), "docker", "usr")
	programs := filepath.Join(cluster.Dir, "docker")
	require.NoError(t, os.CopyFS(programs, os.DirFS(filepath.Join(unpacked, "bin"))), "`make tools` unpacks Docker")
	require.NoError(t, os.CopyFS(programs, os.DirFS(filepath.Join(unpacked, "sbin"))))
	// It ends with the node.
	_, err := onNode("sh", "-c", `PATH=$0:$PATH dockerd --iptables=false --bridge=none --storage-driver=vfs --oom-score-adjust=0 \
		--containerd=`+rig.ContainerdSocket+` >$0/../logs/dockerd.log 2>&1 </dev/null &`, programs)
	require.NoError(t, err)
	docker := filepath.Join(programs, "docker")
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := onNode(docker, "version")
		assert.NoError(c, err)
	}, 2*time.Minute, 200*time.Millisecond)

	release := catalogtest.EveryForm()
	catalog := catalogtest.Open(t, release)
	for _, name := range []string{"images.tar", "images.tar.gz"} {
		archive := filepath.Join(cluster.Dir, name)
		_, err := export.WriteFile(t.Context(), archive, catalog, release.Names(), export.Options{Compression: export.CompressionFor(name)})
		require.NoError(t, err)
		_, err = onNode(docker, "load", "--input", archive)
		require.NoError(t, err)
		for _, image := range release.Images() {
			id, err := onNode(docker, "image", "inspect", "--format", "{{.Id}}", image.Name)
			require.NoError(t, err)
			assert.Equal(t, image.ID().String(), id, image.Name)
		}
		_, err = onNode(append([]string{docker, "rmi"}, release.Names()...)...)
		require.NoError(t, err)
	}
}
