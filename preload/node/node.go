//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	continuityfs "github.com/containerd/continuity/fs"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
)

const (
	// DefaultSocket is where RKE2's containerd listens.
	DefaultSocket = "/run/k3s/containerd/containerd.sock"
	// DefaultSnapshotter is the one that RKE2 uses.
	DefaultSnapshotter = "overlayfs"
	// Namespace is the containerd namespace that the kubelet sees.
	Namespace = "k8s.io"
)

// Config says where a node's containerd and files are.
type Config struct {
	// Socket defaults to DefaultSocket under HostRoot.
	Socket string
	// HostRoot is where the node's root directory is mounted. Without it nothing is staged.
	HostRoot string
	// Snapshotter defaults to DefaultSnapshotter.
	Snapshotter string
}

// Node is a connection to one node's containerd.
type Node struct {
	hostRoot string
	store    *store.Store
}

// Connect connects to a node's containerd. The caller closes the Node.
func Connect(ctx context.Context, config Config) (*Node, error) {
	if info, err := os.Stat(cmp.Or(config.HostRoot, "/")); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%w: %s is not a directory", ErrHostRoot, config.HostRoot)
	}
	n := &Node{hostRoot: config.HostRoot}
	var err error
	socket := config.Socket
	if socket == "" {
		if socket, err = n.hostPath(DefaultSocket); err != nil {
			return nil, err
		}
	}
	if info, err := os.Stat(socket); errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%s: permission denied; run as root", socket)
	} else if err != nil || info.Mode().Type() != fs.ModeSocket {
		return nil, fmt.Errorf("%s: %w", socket, ErrNoSocket)
	}
	// containerd's client takes the first element of a relative path for a host name.
	if socket, err = filepath.Abs(socket); err != nil {
		return nil, err
	}
	if n.store, err = store.Dial(ctx, socket, Namespace, cmp.Or(config.Snapshotter, DefaultSnapshotter)); err != nil {
		return nil, fmt.Errorf("%s: containerd does not answer (%w); check that it runs and that you are root", socket, err)
	}
	return n, nil
}

// Close ends the connection.
func (n *Node) Close() error { return n.store.Close() }

// hostPath resolves one of the node's paths, and any symbolic links in it, under the host root.
func (n *Node) hostPath(path string) (string, error) {
	if n.hostRoot == "" {
		return path, nil
	}
	return continuityfs.RootPath(n.hostRoot, path)
}
