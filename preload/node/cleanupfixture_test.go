//go:build linux

package node

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/metadata"
	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/storetest"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// testContainerd puts small images, containers and pins straight into containerd's database.
type testContainerd struct {
	*storetest.Containerd
	t   *testing.T
	ctx context.Context
	// ids, manifests and indexes hold the digests of each image that add made, by its tag.
	ids, manifests, indexes map[string]digest.Digest
}

func newTestContainerd(t *testing.T) testContainerd {
	ctx, containerd := storetest.New(t)
	return testContainerd{containerd, t, ctx, map[string]digest.Digest{}, map[string]digest.Digest{}, map[string]digest.Digest{}}
}

// node returns a Node whose release file names this version. For "" it has no such file.
func (c testContainerd) node(running string) *Node {
	if running == "" {
		return &Node{store: c.Store(c.t), hostRoot: c.t.TempDir()}
	}
	n := c.node("")
	require.NoError(c.t, os.Mkdir(filepath.Join(n.hostRoot, "etc"), 0o755))
	require.NoError(c.t, os.WriteFile(filepath.Join(n.hostRoot, "etc/harvester-release.yaml"), []byte("harvester: "+running+"\n"), 0o644))
	return n
}

func (c testContainerd) write(mediaType string, document any, child digest.Digest) ocispec.Descriptor {
	data, err := json.Marshal(document)
	require.NoError(c.t, err)
	blob := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	labels := map[string]string{}
	if child != "" {
		labels["containerd.io/gc.ref.content.0"] = child.String()
	}
	require.NoError(c.t, content.WriteBlob(c.ctx, c.Content, blob.Digest.String(), bytes.NewReader(data), blob, content.WithLabels(labels)))
	return blob
}

// add stores an image behind an index, under a tag and its ID. Equal contents give equal IDs.
func (c testContainerd) add(name, contents string) {
	config := c.write(ocispec.MediaTypeImageConfig, ocispec.Image{Author: contents}, "")
	manifest := c.write(ocispec.MediaTypeImageManifest, ocispec.Manifest{Config: config}, config.Digest)
	platform := platforms.DefaultSpec()
	manifest.Platform = &platform
	index := c.write(ocispec.MediaTypeImageIndex, ocispec.Index{Manifests: []ocispec.Descriptor{manifest}}, manifest.Digest)
	c.ids[name], c.manifests[name], c.indexes[name] = config.Digest, manifest.Digest, index.Digest
	c.put(name, index)
	c.put(config.Digest.String(), index)
}

func (c testContainerd) put(name string, target ocispec.Descriptor) {
	_, err := c.Store(c.t).PutImage(c.ctx, images.Image{Name: name, Target: target})
	require.NoError(c.t, err)
}

func (c testContainerd) record(name string) images.Image {
	record, err := c.Images.Get(c.ctx, name)
	require.NoError(c.t, err)
	return record
}

func (c testContainerd) alias(name, of string) { c.put(name, c.record(of).Target) }

func (c testContainerd) pinAsOthers(name string) {
	require.NoError(c.t, c.Store(c.t).SetLabels(c.ctx, c.record(name), map[string]string{"io.cri-containerd.pinned": "pinned"}))
}

// run creates a container from an image.
func (c testContainerd) run(image string) {
	_, err := metadata.NewContainerStore(c.DB).Create(c.ctx, containers.Container{
		ID: digest.FromString(image).Encoded(), Image: image, Runtime: containers.RuntimeInfo{Name: "runc"}, Spec: &anypb.Any{TypeUrl: "spec"},
	})
	require.NoError(c.t, err)
}

func (c testContainerd) names() []string { return imageNames(c.ctx, c.t, c.Images) }

func releaseOf(version string, names []string) api.Release {
	return api.Release{Release: map[string]string{"harvester": version}, Archives: []api.Archive{{Images: names}}}
}

// listOf returns the cleanup list of an upgrade from v1.7.1 to v1.8.0.
func listOf(t *testing.T, old []string, current ...string) api.Cleanup {
	list, err := preload.CleanupList(preload.ImageSet{Label: "v1.7.1", Names: old}, releaseOf("v1.8.0", current))
	require.NoError(t, err)
	return list
}
