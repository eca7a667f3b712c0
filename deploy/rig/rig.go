//go:build cluster

// Package rig starts a real Kubernetes cluster for a test: one control plane and up to nine
// nodes, each with its own namespaces, root directory, containerd and kubelet. It drives
// cluster.sh, which also works by hand, and needs root and cgroup v1.
//
// Deprecated: This package exists for this module's own tests, and gains no new features.
// Other modules should run cluster.sh, or use kind.
package rig

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
)

const (
	// ControlPlaneIP is where nodes and pods reach a server started with Command or Listen.
	// They also know it by the name "cp".
	ControlPlaneIP = "10.240.0.1"
	// BusyboxImage is on every node.
	BusyboxImage = "localhost/rig/busybox:1"
	// ContainerdSocket is RKE2's path, as seen inside a node.
	ContainerdSocket = "/run/k3s/containerd/containerd.sock"
)

//go:embed *.sh
var scripts embed.FS

// Options configures a cluster.
type Options struct {
	// Nodes is the number of nodes, named node1 and up. Zero means one.
	Nodes int
	// DebianContainerd runs Debian's containerd 1.6 in place of containerd 2.
	DebianContainerd bool
}

// Cluster is a running cluster.
type Cluster struct {
	// Dir has the same path on the machine and inside every node, so tests share files through it.
	Dir string
	// Nodes are the node names, in order.
	Nodes []string
}

// Up starts a cluster and removes it when the test ends. After a failure the daemons' logs stay.
func Up(t testing.TB, options Options) *Cluster {
	t.Helper()
	require.Zero(t, os.Geteuid(), "the cluster suite needs root")
	// Nodes keep containerd's snapshots here, which rules out /tmp where that is a tmpfs.
	dir, err := os.MkdirTemp("/var/tmp", "upgrade-repo-rig-")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o755))
	require.NoError(t, os.CopyFS(filepath.Join(dir, "scripts"), scripts))

	cluster := &Cluster{Dir: dir}
	for n := range max(options.Nodes, 1) {
		cluster.Nodes = append(cluster.Nodes, "node"+strconv.Itoa(n+1))
	}
	down, err := cluster.startReaper()
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, down())
		if t.Failed() {
			t.Logf("the cluster's logs are in %s", filepath.Join(dir, "logs"))
			return
		}
		require.NoError(t, os.RemoveAll(dir))
	})

	up := cluster.script(t.Context(), "up", strconv.Itoa(len(cluster.Nodes)))
	if options.DebianContainerd {
		up.Env = append(os.Environ(), "RIG_CONTAINERD=debian")
	}
	out, err := Output(up)
	require.NoError(t, err)
	t.Log(out)
	return cluster
}

// startReaper starts a process that takes the cluster down when its standard input closes. That
// also happens when the test process dies, so an interrupted test leaves no cluster behind.
func (c *Cluster) startReaper() (down func() error, err error) {
	cmd := exec.Command("sh", "-c", `read -r _; exec bash "$0" down "$1"`, c.scriptPath(), c.Dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return func() error {
		if err := errors.Join(input.Close(), cmd.Wait()); err != nil {
			return fmt.Errorf("taking the cluster down: %w: %s", err, &stderr)
		}
		return nil
	}, nil
}

// Command runs one of this machine's programs on the cluster's network. KUBECONFIG is the
// administrator's, and kubectl and helm are on PATH.
func (c *Cluster) Command(ctx context.Context, args ...string) *exec.Cmd {
	return c.script(ctx, "exec", args...)
}

// NodeCommand runs a program inside a node, where ctr finds that node's containerd. Of this
// machine's files, the node sees only /usr, /dev, the tools and Dir.
func (c *Cluster) NodeCommand(ctx context.Context, node string, args ...string) *exec.Cmd {
	return c.script(ctx, "node", append([]string{nodeNumber(node)}, args...)...)
}

// Kubectl runs kubectl as the administrator and returns what it printed.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	return Output(c.Command(ctx, append([]string{"kubectl"}, args...)...))
}

// Import loads a Docker or OCI archive into every node.
func (c *Cluster) Import(ctx context.Context, archive string) error {
	_, err := Output(c.script(ctx, "import", archive))
	return err
}

// Reboot cuts a node's power, starts it again and waits until its kubelet answers.
func (c *Cluster) Reboot(ctx context.Context, node string) error {
	_, err := Output(c.script(ctx, "reboot", nodeNumber(node)))
	return err
}

// NodeRoot is the machine's path to a node's root directory. The node's /run is not in it.
func (c *Cluster) NodeRoot(node string) string { return filepath.Join(c.Dir, "run", node, "root") }

// Kubeconfig returns the path of the administrator's kubeconfig. Its server is reachable through Command or DialContext.
func (c *Cluster) Kubeconfig() string { return filepath.Join(c.Dir, "run", "pki", "admin.kubeconfig") }

// Output runs cmd and returns its trimmed standard output. An error carries both streams.
func Output(cmd *exec.Cmd) (string, error) {
	stdout, err := testkit.Output(cmd)
	return strings.TrimSpace(stdout), err
}

func (c *Cluster) script(ctx context.Context, verb string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "bash", append([]string{c.scriptPath(), verb, c.Dir}, args...)...)
}

func (c *Cluster) scriptPath() string { return filepath.Join(c.Dir, "scripts", "cluster.sh") }

func nodeNumber(node string) string { return strings.TrimPrefix(node, "node") }
