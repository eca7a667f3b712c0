//go:build linux

// Package storetest gives unit tests containerd's own database, content store and garbage
// collector inside the test process. It needs no daemon and no root, and skips gRPC and CRI,
// which the tests in cmd/isotool/e2e cover.
package storetest

import (
	"context"
	"path/filepath"
	"testing"

	introspectionapi "github.com/containerd/containerd/api/services/introspection/v1"
	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/events/exchange"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/introspection"
	"github.com/containerd/containerd/v2/core/metadata"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/plugins/content/local"
	"github.com/containerd/containerd/v2/plugins/snapshots/native"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
)

const snapshotter = "native"

// Containerd is an empty containerd. A test may wrap Images and Events before it calls Store.
type Containerd struct {
	DB         *metadata.DB
	Content    content.Store
	Images     images.Store
	Events     containerd.EventService
	ContentDir string
}

// New returns a Containerd, and a context with the namespace that every call to it needs.
func New(t *testing.T) (context.Context, *Containerd) {
	t.Helper()
	ctx, root := namespaces.WithNamespace(t.Context(), "k8s.io"), t.TempDir()
	c := &Containerd{ContentDir: filepath.Join(root, "content"), Events: exchange.NewExchange()}
	blobs, err := local.NewStore(c.ContentDir)
	require.NoError(t, err)
	snapshotStore, err := native.NewSnapshotter(filepath.Join(root, "snapshots"))
	require.NoError(t, err)
	file, err := bbolt.Open(filepath.Join(root, "meta.db"), 0o600, &bbolt.Options{NoSync: true})
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, file.Close())
		require.NoError(t, snapshotStore.Close())
	})
	c.DB = metadata.NewDB(file, blobs, map[string]snapshots.Snapshotter{snapshotter: snapshotStore}, metadata.WithEventsPublisher(c.Events))
	require.NoError(t, c.DB.Init(ctx))
	c.Content, c.Images = c.DB.ContentStore(), metadata.NewImageStore(c.DB)
	return ctx, c
}

// Store returns a Store on this containerd.
func (c *Containerd) Store(t *testing.T) *store.Store {
	t.Helper()
	client, err := containerd.New("", containerd.WithServices(
		containerd.WithContentStore(c.Content),
		containerd.WithImageStore(c.Images),
		containerd.WithEventService(c.Events),
		containerd.WithContainerStore(metadata.NewContainerStore(c.DB)),
		containerd.WithLeasesService(metadata.NewLeaseManager(c.DB)),
		containerd.WithSnapshotters(c.DB.Snapshotters()),
		containerd.WithIntrospectionService(contentPlugin{dir: c.ContentDir}),
	))
	require.NoError(t, err)
	return store.New(client, "the test's socket", snapshotter)
}

// contentPlugin stands in for the daemon's list of plugins.
type contentPlugin struct {
	introspection.Service
	dir string
}

func (p contentPlugin) Plugins(context.Context, ...string) (*introspectionapi.PluginsResponse, error) {
	return &introspectionapi.PluginsResponse{Plugins: []*introspectionapi.Plugin{{Exports: map[string]string{"root": p.dir}}}}, nil
}
