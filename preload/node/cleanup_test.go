//go:build linux

package node

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/storetest"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// nodeWithOldRelease returns a containerd that holds the old sample release, and its cleanup list.
func nodeWithOldRelease(t *testing.T) (context.Context, *storetest.Containerd, api.Cleanup) {
	old, release := sample(t)
	ctx, containerd := storetest.New(t)
	_, err := (&Node{store: containerd.Store(t)}).Preload(ctx, serve(t, old), roomy)
	require.NoError(t, err)
	list, err := preload.CleanupList(preload.ImageSet{Label: old.Version, Names: old.Names()}, api.Release{
		Release: map[string]string{"harvester": release.Version}, Archives: []api.Archive{{Images: release.Names()}},
	})
	require.NoError(t, err)
	return ctx, containerd, list
}

func imageNames(ctx context.Context, t *testing.T, store images.Store) (names []string) {
	records, err := store.List(ctx)
	require.NoError(t, err)
	for _, record := range records {
		names = append(names, record.Name)
	}
	return names
}

func TestCleanupRefusesANodeThatStillRunsTheOldRelease(t *testing.T) {
	ctx, containerd, list := nodeWithOldRelease(t)
	n := &Node{store: containerd.Store(t), hostRoot: t.TempDir()}
	require.NoError(t, os.Mkdir(filepath.Join(n.hostRoot, "etc"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(n.hostRoot, "etc/harvester-release.yaml"), []byte("harvester: v1.7.1\n"), 0o644))
	before := imageNames(ctx, t, containerd.Images)

	_, err := n.Cleanup(ctx, list, CleanupOptions{Apply: true})
	var refusal *VersionCheckError
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, "v1.8.0", refusal.Version)
	plan, err := n.Cleanup(ctx, list, CleanupOptions{})
	require.NoError(t, err, "a plan can be seen before the upgrade")
	assert.Equal(t, before, imageNames(ctx, t, containerd.Images))

	result, err := n.Cleanup(ctx, list, CleanupOptions{Apply: true, SkipVersionCheck: true})
	require.NoError(t, err)
	assert.Equal(t, plan.Images, result.Images)
	assert.NotContains(t, imageNames(ctx, t, containerd.Images), "docker.io/rancher/kubectl:v1.33.1")
}

// refusingStore fails to remove one name, which a real containerd cannot be made to do.
type refusingStore struct {
	images.Store
	name string
}

func (s refusingStore) Delete(ctx context.Context, name string, options ...images.DeleteOpt) error {
	if name == s.name {
		return errors.New("database is locked")
	}
	return s.Store.Delete(ctx, name, options...)
}

func TestOneFailedRemovalDoesNotStopTheRest(t *testing.T) {
	ctx, containerd, list := nodeWithOldRelease(t)
	old, _ := sample(t)
	stuck := old.Archives[0].Images[1]
	containerd.Images = refusingStore{containerd.Images, stuck.ID().String()}

	result, err := (&Node{store: containerd.Store(t), hostRoot: t.TempDir()}).Cleanup(ctx, list, CleanupOptions{Apply: true})
	require.ErrorIs(t, err, ErrRemovalFailed)
	left, removed := imageNames(ctx, t, containerd.Images), 0
	assert.Contains(t, left, stuck.Name, "the tag stays, so that the next run finds the image")
	for _, decision := range result.Images {
		if decision.Name == stuck.Name || decision.Name == stuck.ID().String() {
			assert.Equal(t, "database is locked", decision.Error)
		} else if decision.Remove {
			removed++
			assert.NotContains(t, left, decision.Name)
		}
	}
	assert.Positive(t, removed)
}
