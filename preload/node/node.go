//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	continuityfs "github.com/containerd/continuity/fs"
)

const (
	// DefaultSocket is where RKE2's containerd listens.
	DefaultSocket = "/run/k3s/containerd/containerd.sock"
	// DefaultSnapshotter is the one that RKE2 uses.
	DefaultSnapshotter = "overlayfs"
	// Namespace is the containerd namespace that the kubelet sees.
	Namespace = "k8s.io"

	connectTimeout = 30 * time.Second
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
	config  Config
	client  *containerd.Client
	content content.Store
	images  images.Store
}

// Connect reaches a node's containerd. The caller closes the Node.
func Connect(ctx context.Context, config Config) (*Node, error) {
	n := &Node{config: config}
	n.config.Snapshotter = cmp.Or(config.Snapshotter, DefaultSnapshotter)
	if info, err := os.Stat(cmp.Or(config.HostRoot, "/")); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s: not a directory; give --host-root the place where the node's / is mounted", config.HostRoot)
	}
	var err error
	if config.Socket == "" {
		if n.config.Socket, err = n.hostPath(DefaultSocket); err != nil {
			return nil, err
		}
	}
	socket := n.config.Socket
	if info, err := os.Stat(socket); errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%s: permission denied; run as root", socket)
	} else if err != nil || info.Mode().Type() != fs.ModeSocket {
		return nil, fmt.Errorf("%s: no containerd socket here; run on a node, or give its path with --containerd", socket)
	}
	if err := n.dial(ctx); err != nil {
		return nil, fmt.Errorf("%s: containerd does not answer (%w); check that it runs and that you are root", socket, err)
	}
	return n, nil
}

func (n *Node) dial(ctx context.Context) (err error) {
	if n.client, err = containerd.New(n.config.Socket, containerd.WithDefaultNamespace(Namespace)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if _, err := n.client.Version(ctx); err != nil {
		return errors.Join(err, n.client.Close())
	}
	n.content, n.images = n.client.ContentStore(), n.client.ImageService()
	return nil
}

// Close ends the connection.
func (n *Node) Close() error { return n.client.Close() }

// hostPath locates one of the node's paths. Absolute symbolic links stay under the host root.
func (n *Node) hostPath(path string) (string, error) {
	if n.config.HostRoot == "" {
		return path, nil
	}
	return continuityfs.RootPath(n.config.HostRoot, path)
}

// failed words an error from containerd. errdefs can still classify the result.
func (n *Node) failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("containerd at %s: %s: %w; run it again once that is cured", n.config.Socket, doing, err)
}
