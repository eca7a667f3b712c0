//go:build integration

package e2e

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// The crane program 0.21.6 hangs on more than four layers, whatever the registry. So this test
// makes the two calls of `crane pull` itself, with the later version that go.mod names.
func TestCranePullsAnImageOfManyLayers(t *testing.T) {
	image := repotest.Image{Name: "docker.io/rancher/layered:v1", Architecture: "amd64"}
	for seed := range uint64(20) {
		image.Layers = append(image.Layers, repotest.NewLayer(seed, 4<<10))
	}
	release := repotest.Release{Version: "v1.8.0", Archives: []repotest.Archive{{Name: "layered", Images: []repotest.Image{image}}}}
	server := harness.Serve(t, release.Dir(t))
	server.AwaitOK(t, "/readyz/registry")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	name, file := server.Address+"/rancher/layered:v1", filepath.Join(t.TempDir(), "image.tar")
	pulled, err := crane.Pull(name, crane.WithContext(ctx))
	require.NoError(t, err)
	require.NoError(t, crane.Save(pulled, name, file))

	saved, err := crane.Load(file)
	require.NoError(t, err)
	layers, err := saved.Layers()
	require.NoError(t, err)
	require.Len(t, layers, len(image.Layers))
	for i, layer := range layers {
		diffID, err := layer.DiffID()
		require.NoError(t, err)
		assert.Equal(t, image.Layers[i].DiffID().String(), diffID.String())
	}
}
