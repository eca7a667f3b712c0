//go:build linux

package node

import (
	"context"
	"sync"
	"testing"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// afterFirstRemoval lets a test change the node while an undo is under way.
type afterFirstRemoval struct {
	images.Store
	once   sync.Once
	change func()
}

func (a *afterFirstRemoval) Delete(ctx context.Context, name string, options ...images.DeleteOpt) error {
	defer a.once.Do(a.change)
	return a.Store.Delete(ctx, name, options...)
}

func TestUndoSparesWhatIsClaimedAfterThePreloadOrWhileItRuns(t *testing.T) {
	old, release := sample(t)
	c, client := newTestContainerd(t), serve(t, release)
	apps := release.Archives[0].Images
	remade, pinned, used := apps[0].Name, apps[1].Name, apps[3].Name
	c.Images = &afterFirstRemoval{Store: c.Images, change: func() {
		c.run(used)
		c.pinAsOthers(pinned)
	}}
	n := c.node(old.Version)
	_, err := n.Preload(c.ctx, client, roomy)
	require.NoError(t, err)
	target := c.record(remade).Target
	require.NoError(t, c.Images.(*afterFirstRemoval).Store.Delete(c.ctx, remade))
	c.put(remade, target)

	result, err := n.Undo(c.ctx, client, UndoOptions{})
	require.NoError(t, err)
	assert.Subset(t, result.Kept, []api.KeptName{{Name: used, Reason: "used by a container"}, {Name: pinned, Reason: "pinned by someone else"}})
	assert.ElementsMatch(t, []string{remade, pinned, used, apps[0].ID().String(), apps[1].ID().String(), apps[3].ID().String()}, c.names())
}

func TestUndoRefusesAHostRootWithoutTheReleaseFileThatPreloadSaw(t *testing.T) {
	c, n, _ := stagedNode(t, "v1.7.1")
	_, release := sample(t)
	for _, options := range []UndoOptions{{DryRun: true}, {}} {
		_, err := c.node("").Undo(c.ctx, serve(t, release), options)
		assert.ErrorIs(t, err, ErrReleaseUnknown)
	}
	requireStaged(t, c, n)
}
