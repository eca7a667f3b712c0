//go:build linux

package node

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/storetest"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

func TestPreloadFetchesEachBlobOnceAndSurvivesTheCollector(t *testing.T) {
	_, release := sample(t)
	ctx, containerd := storetest.New(t)
	n, client := &Node{store: containerd.Store(t), hostRoot: t.TempDir()}, serve(t, release)
	var opened sync.Map
	result, err := n.Preload(ctx, interceptedRepo{client, func(_ context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
		_, again := opened.LoadOrStore(blob.Digest, true)
		assert.False(t, again, "%s was fetched twice", blob.Digest)
		return nil, nil
	}}, roomy)
	require.NoError(t, err)
	assert.Equal(t, result.BytesToFetch, result.BytesFetched)
	rke2 := release.Archives[2]
	_, downloaded := opened.Load(rke2.Images[0].Layers[1].DiffID())
	assert.False(t, downloaded, "RKE2's layers come out of the staged archive")

	_, err = containerd.DB.GarbageCollect(ctx)
	require.NoError(t, err)
	requireClean(ctx, t, n, client)
	staged, err := os.ReadFile(filepath.Join(n.hostRoot, RKE2ImagesDir, path.Base(rke2.Path())))
	require.NoError(t, err)
	assert.Equal(t, rke2.Bytes(), staged)
}

func TestConcurrentPreloadsOfOneNodeBothSucceed(t *testing.T) {
	_, release := sample(t)
	client := serve(t, release)
	for name, hostRoot := range map[string]string{"images only": "", "with staging": t.TempDir()} {
		t.Run(name, func(t *testing.T) {
			ctx, containerd := storetest.New(t)
			n := &Node{store: containerd.Store(t), hostRoot: hostRoot}
			var runs errgroup.Group
			for range 2 {
				runs.Go(func() error {
					_, err := n.Preload(ctx, client, roomy)
					return err
				})
			}
			require.NoError(t, runs.Wait())
			requireClean(ctx, t, n, client)
		})
	}
}

// meanwhileRepo runs meanwhile when the last of its files is opened, which ends the planning.
type meanwhileRepo struct {
	Repo
	last      string
	meanwhile func()
}

func (r meanwhileRepo) OpenFile(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	if path.Base(name) == r.last {
		r.meanwhile()
	}
	return r.Repo.OpenFile(ctx, name, offset)
}

func TestAPlacedArchiveIsNotKeptTwice(t *testing.T) {
	_, release := sample(t)
	ctx, containerd := storetest.New(t)
	n, client := &Node{store: containerd.Store(t), hostRoot: t.TempDir()}, serve(t, release)
	rke2 := filepath.Join(n.hostRoot, RKE2ImagesDir, path.Base(release.Archives[2].Path()))
	var placed os.FileInfo
	agentList := strings.TrimSuffix(path.Base(release.Archives[3].Path()), ".tar.zst") + ".txt"
	_, err := n.Preload(ctx, meanwhileRepo{client, agentList, sync.OnceFunc(func() {
		_, err := n.Preload(ctx, client, roomy)
		require.NoError(t, err)
		placed, err = os.Stat(rke2)
		require.NoError(t, err)
	})}, roomy)
	require.NoError(t, err)
	after, err := os.Stat(rke2)
	require.NoError(t, err)
	assert.True(t, os.SameFile(placed, after), "what another run had just placed was downloaded again")

	require.NoError(t, os.WriteFile(rke2+".part", []byte("left by another run"), 0o644))
	_, err = n.Preload(ctx, client, roomy)
	require.NoError(t, err)
	assert.NoFileExists(t, rke2+".part")
}

func TestADamagedBlobFailsOnlyItsImage(t *testing.T) {
	_, release := sample(t)
	ctx, containerd := storetest.New(t)
	n, client := &Node{store: containerd.Store(t)}, serve(t, release)
	victim := release.Archives[0].Images[0]
	_, err := n.Preload(ctx, interceptedRepo{client, func(_ context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
		if blob.Digest != victim.ID() {
			return nil, nil
		}
		return io.NopCloser(bytes.NewReader(make([]byte, blob.Size))), nil
	}}, roomy)
	require.ErrorIs(t, err, ErrCorrupt)
	audit, err := n.Audit(ctx, client)
	require.NoError(t, err)
	require.Len(t, audit.Faults, 1)
	assert.Equal(t, victim.Name, audit.Faults[0].Name)
}

func TestAFailedTransferStopsTheOthersAndPlacesNothing(t *testing.T) {
	_, release := sample(t)
	ctx, containerd := storetest.New(t)
	n := &Node{store: containerd.Store(t), hostRoot: t.TempDir()}
	refused := errors.New("refused")
	var first sync.Once
	_, err := n.Preload(ctx, interceptedRepo{serve(t, release), func(ctx context.Context, _ ocispec.Descriptor) (_ io.ReadCloser, err error) {
		if first.Do(func() { err = refused }); err != nil {
			return nil, err
		}
		<-ctx.Done()
		return nil, ctx.Err()
	}}, roomy)
	require.ErrorIs(t, err, refused)
	assert.NoFileExists(t, filepath.Join(n.hostRoot, RKE2ImagesDir, path.Base(release.Archives[2].Path())))
}

func TestAuditFindsALayerWhoseFileIsShort(t *testing.T) {
	_, release := sample(t)
	ctx, containerd := storetest.New(t)
	n, client := &Node{store: containerd.Store(t)}, serve(t, release)
	_, err := n.Preload(ctx, client, roomy)
	require.NoError(t, err)
	catalog, err := client.Images(ctx)
	require.NoError(t, err)
	layer := catalog.Images[0].Layers[1].Blob.Digest
	require.NoError(t, os.Truncate(filepath.Join(containerd.ContentDir, "blobs", string(digest.SHA256), layer.Encoded()), 10))

	audit, err := n.Audit(ctx, client)
	require.NoError(t, err)
	require.Len(t, audit.Faults, 1)
	assert.Equal(t, catalog.Images[0].Name, audit.Faults[0].Name)
}

// collectingKubelet removes an image as soon as it has been named, a set number of times.
type collectingKubelet struct {
	images.Store
	name  string
	times int
}

func (k *collectingKubelet) Create(ctx context.Context, image images.Image) (images.Image, error) {
	created, err := k.Store.Create(ctx, image)
	if err != nil || image.Name != k.name || k.times == 0 {
		return created, err
	}
	k.times--
	return created, k.Delete(ctx, image.Name)
}

func TestPreloadSucceedsIfItsLastRoundDoes(t *testing.T) {
	_, release := sample(t)
	client := serve(t, release)
	for times, want := range map[int]error{maxRounds - 1: nil, maxRounds: ErrImagesVanish} {
		ctx, containerd := storetest.New(t)
		kubelet := &collectingKubelet{Store: containerd.Images, name: release.Archives[0].Images[0].Name, times: times}
		containerd.Images = kubelet
		_, err := (&Node{store: containerd.Store(t)}).Preload(ctx, client, roomy)
		assert.ErrorIs(t, err, want, "collected %d times", times)
		assert.Zero(t, kubelet.times)
	}
}

// armRepo claims that its release is for arm64.
type armRepo struct{ Repo }

func (r armRepo) Release(ctx context.Context) (api.Release, error) {
	release, err := r.Repo.Release(ctx)
	release.Architecture = "arm64"
	return release, err
}

func TestPreloadAndAuditRefuseAnotherArchitecture(t *testing.T) {
	old, release := sample(t)
	c, client := newTestContainerd(t), armRepo{serve(t, release)}
	n := c.node(old.Version)
	_, err := n.Preload(c.ctx, client, roomy)
	assert.ErrorContains(t, err, "the ISO is for arm64")
	_, err = n.Audit(c.ctx, client)
	assert.ErrorContains(t, err, "the ISO is for arm64")
	assert.Empty(t, c.names())
}

func TestADiskThatIsNotVisibleIsNeverSaidToFit(t *testing.T) {
	old, release := sample(t)
	c, client := newTestContainerd(t), serve(t, release)
	c.ContentDir = filepath.Join(t.TempDir(), "absent/containerd/content")
	_, err := c.node(old.Version).Preload(c.ctx, client, roomy)
	assert.ErrorContains(t, err, "cannot be measured")
	assert.Empty(t, c.names())

	result, err := (&Node{store: c.Store(t)}).Preload(c.ctx, client, Options{DryRun: true})
	require.NoError(t, err)
	assert.False(t, result.Disk.Measured)
	assert.False(t, result.Disk.Fits)
}
