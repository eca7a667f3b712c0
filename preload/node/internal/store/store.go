//go:build linux

// Package store reads and writes a node's containerd: blobs, image names, leases and snapshots.
package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
)

const connectTimeout = 30 * time.Second

// Store is one namespace of a containerd. It is safe for concurrent use.
type Store struct {
	client  *containerd.Client
	content content.Store
	images  images.Store
	// socket names the containerd in error messages.
	socket      string
	snapshotter string
}

// Dial connects to a containerd and checks that it answers. The caller closes the Store.
func Dial(ctx context.Context, socket, namespace, snapshotter string) (*Store, error) {
	client, err := containerd.New(socket, containerd.WithDefaultNamespace(namespace))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if _, err := client.Version(ctx); err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return New(client, socket, snapshotter), nil
}

// New returns a Store that uses an existing client.
func New(client *containerd.Client, socket, snapshotter string) *Store {
	return &Store{client: client, content: client.ContentStore(), images: client.ImageService(), socket: socket, snapshotter: snapshotter}
}

// Close ends the connection.
func (s *Store) Close() error { return s.client.Close() }

// ContentDir returns the directory of the content store, or "" if containerd does not tell.
func (s *Store) ContentDir(ctx context.Context) (string, error) {
	plugins, err := s.client.IntrospectionService().Plugins(ctx, "type==io.containerd.content.v1")
	if err != nil {
		return "", s.wrap("asking where it keeps its content", err)
	}
	for _, plugin := range plugins.GetPlugins() {
		if root := plugin.GetExports()["root"]; root != "" {
			return root, nil
		}
	}
	return "", nil
}

// wrap adds context to an error from containerd. errdefs can still classify the result.
func (s *Store) wrap(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("containerd at %s: %s: %w; check containerd's log and the free space on its disk, then run it again", s.socket, action, err)
}
