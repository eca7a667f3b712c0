//go:build integration || bench

package harness

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
)

// ContainerdVersion picks one of the installed containerds.
type ContainerdVersion string

// Containerd1 is Debian's, and Containerd2 is the one that `make tools` builds.
const (
	Containerd1 ContainerdVersion = "1.6"
	Containerd2 ContainerdVersion = "2"
)

// Containerd is a running containerd with CRI, in the namespace that the kubelet uses. It needs root.
type Containerd struct {
	*Process
	Socket string
	// Root holds its content, snapshots and database.
	Root   string
	Client *containerd.Client

	programs, config string
}

// EachContainerd runs a subtest for each version.
func EachContainerd(t *testing.T, test func(*testing.T, *Containerd)) {
	for _, version := range []ContainerdVersion{Containerd1, Containerd2} {
		t.Run("containerd "+string(version), func(t *testing.T) { test(t, StartContainerd(t, version)) })
	}
}

// StartContainerd starts an empty containerd.
func StartContainerd(t testing.TB, version ContainerdVersion) *Containerd {
	t.Helper()
	return StartContainerdAt(t, version, OpenDir(t))
}

// StartContainerdAt is StartContainerd with a given Root.
func StartContainerdAt(t testing.TB, version ContainerdVersion, root string) *Containerd {
	t.Helper()
	require.Zero(t, os.Geteuid(), "containerd needs root")
	state := OpenDir(t)
	c := &Containerd{Socket: filepath.Join(state, "containerd.sock"), Root: root, programs: "/usr/bin"}
	if version == Containerd2 {
		c.programs = filepath.Join(testkit.Tools(), "containerd2")
	}
	// The disabled plugins would reach outside these directories.
	c.config = WriteFile(t, filepath.Join(state, "config.toml"), fmt.Sprintf(`version = 2
		root = %[1]q
		state = "%[2]s/state"
		disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
		[grpc]
		address = %[3]q
		[plugins."io.containerd.nri.v1.nri"]
		disable = true
		[plugins."io.containerd.grpc.v1.cri".cni]
		conf_dir = "%[2]s/cni"
		`, root, state, c.Socket))
	c.Restart(t)
	return c
}

// Restart kills the daemon if it runs, and starts it again on the same directories.
func (c *Containerd) Restart(t testing.TB) {
	t.Helper()
	if c.Process != nil {
		c.Kill()
	}
	c.Process = Start(t, exec.Command(filepath.Join(c.programs, "containerd"), "--config", c.config))
	c.Await(t, "it had booted", func() bool { return strings.Contains(c.Output(), "containerd successfully booted") })
	client, err := containerd.New(c.Socket, containerd.WithDefaultNamespace("k8s.io"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() }) // The daemon may have ended by then.
	c.Client = client
}

// Ctr returns a command that runs the ctr of the same version against this daemon.
func (c *Containerd) Ctr(args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(c.programs, "ctr"), append([]string{"--address", c.Socket, "--namespace", "k8s.io"}, args...)...)
}

// Images returns the image records by name.
func (c *Containerd) Images(t testing.TB) map[string]images.Image {
	t.Helper()
	records, err := c.Client.ImageService().List(context.Background())
	require.NoError(t, err)
	byName := map[string]images.Image{}
	for _, record := range records {
		byName[record.Name] = record
	}
	return byName
}

// AwaitCRI waits until CRI has seen every image, at which point each also has its ID as a name.
func (c *Containerd) AwaitCRI(t testing.TB) {
	t.Helper()
	c.Await(t, "CRI knew every image", func() bool {
		for _, record := range c.Images(t) {
			if record.Labels["io.cri-containerd.image"] == "" {
				return false
			}
		}
		return true
	})
}

// Collect deletes every lease, as if all had expired, and waits for a garbage collection.
func (c *Containerd) Collect(t testing.TB) {
	t.Helper()
	manager := c.Client.LeasesService()
	_, err := manager.Create(context.Background(), leases.WithRandomID())
	require.NoError(t, err)
	all, err := manager.List(context.Background())
	require.NoError(t, err)
	for _, lease := range all {
		require.NoError(t, manager.Delete(context.Background(), lease, leases.SynchronousDelete))
	}
}

// ContentDir holds the content store's blobs and ingests.
func (c *Containerd) ContentDir() string {
	return filepath.Join(c.Root, "io.containerd.content.v1.content")
}

// DiskUse is the space that the files under dir take on the disk.
func DiskUse(t testing.TB, dir string) (size int64) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	}))
	return size
}
