//go:build linux

package node

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/compare"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/pin"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	oldKubectl = "docker.io/rancher/kubectl:v1.33.1"
	ancient    = "docker.io/rancher/kubectl:v1.30.0"
)

// stagedNode runs the old sample release, has the new one staged and pinned, and still holds an
// image of v1.6.1. The list is the new release's answer for all previous ones.
func stagedNode(t *testing.T, running string) (testContainerd, *Node, api.Cleanup) {
	old, release := sample(t)
	c := newTestContainerd(t)
	_, err := c.node("").Preload(c.ctx, serve(t, old), roomy)
	require.NoError(t, err)
	c.add(ancient, "ancient")
	release.Earlier = map[string][]string{old.Version: old.Names(), "v1.6.1": {ancient, oldKubectl}}
	n, client := c.node(running), serve(t, release)
	_, err = n.Preload(c.ctx, client, Options{Threshold: 100, Pin: true})
	require.NoError(t, err)
	list, err := compare.CleanupList(c.ctx, client, []string{api.AllPrevious}, compare.Options{})
	require.NoError(t, err)
	return c, n, list
}

func requireStaged(t *testing.T, c testContainerd, n *Node) {
	t.Helper()
	pinned, err := n.store.ImagesWithLabel(c.ctx, pin.OurLabel)
	require.NoError(t, err)
	assert.NotEmpty(t, pinned, "the pins")
	archives, err := os.ReadDir(filepath.Join(n.hostRoot, RKE2ImagesDir))
	require.NoError(t, err)
	assert.NotEmpty(t, archives, "the staged archives")
}

func TestAllPreviousBeforeAnUpgradeSweepsOnlyOlderReleases(t *testing.T) {
	for _, skip := range []bool{false, true} {
		c, n, list := stagedNode(t, "v1.7.1")
		before := c.names()
		result, err := n.Cleanup(c.ctx, list, CleanupOptions{Apply: true, Unpin: true, Unstage: true, SkipVersionCheck: skip})
		if assert.NoError(t, err) {
			assert.Contains(t, result.Images, api.CleanupDecision{Name: oldKubectl, Reason: "in v1.7.1"})
			assert.NotContains(t, c.names(), ancient)
			assert.Len(t, c.names(), len(before)-2, "one tag and its ID went")
			requireStaged(t, c, n)
		}
	}
}

func TestAllPreviousRefusesAReleaseWhoseImagesItDoesNotKnow(t *testing.T) {
	c, n, list := stagedNode(t, "v1.7.0")
	before := c.names()
	for _, options := range []CleanupOptions{{}, {Apply: true}, {Apply: true, SkipVersionCheck: true}} {
		_, err := n.Cleanup(c.ctx, list, options)
		assert.ErrorContains(t, err, "v1.7.0")
		assert.Equal(t, before, c.names())
	}
}

func TestAllPreviousRefusesAnUnknownReleaseThatStillUsesOldImages(t *testing.T) {
	for _, running := range []string{"", "f024f49a"} {
		c, n, list := stagedNode(t, running)
		c.run(oldKubectl)
		before := c.names()
		_, err := n.Cleanup(c.ctx, list, CleanupOptions{Apply: true})
		assert.ErrorAs(t, err, new(*VersionCheckError))
		assert.Equal(t, before, c.names())
	}
}

func TestCleanupForTheRunningReleaseLeavesALaterOneStaged(t *testing.T) {
	c, n, _ := stagedNode(t, "v1.7.1")
	old, _ := sample(t)
	// The staged release can go back to an image that the running one dropped.
	const revived = "docker.io/rancher/revived:v1"
	c.add(revived, "revived")
	require.NoError(t, n.PinImages(c.ctx, []string{revived}))
	old.Earlier = map[string][]string{"v1.6.1": {ancient, revived}}
	list, err := compare.CleanupList(c.ctx, serve(t, old), []string{api.AllPrevious}, compare.Options{})
	require.NoError(t, err)

	_, err = n.Cleanup(c.ctx, list, CleanupOptions{Apply: true, Unpin: true, Unstage: true})
	require.NoError(t, err)
	assert.NotContains(t, c.names(), ancient)
	assert.Contains(t, c.names(), revived)
	requireStaged(t, c, n)
}

// A list file has no version that would show the two releases to be the wrong way round.
func TestCleanupWithTheStagedReleasesListLeavesItStaged(t *testing.T) {
	c, n, staged := stagedNode(t, "v1.7.1")
	old, _ := sample(t)
	list, err := preload.CleanupList(preload.ImageSet{Label: "list.txt", Names: staged.Current}, releaseOf(old.Version, old.Names()))
	require.NoError(t, err)
	before := c.names()
	result, err := n.Cleanup(c.ctx, list, CleanupOptions{Apply: true, Unpin: true, Unstage: true})
	require.NoError(t, err)
	assert.Contains(t, result.UpgradeAhead, "v1.8.0")
	assert.Equal(t, before, c.names())
	requireStaged(t, c, n)
}

// meddlingStore calls meddle once, just before the first removal.
type meddlingStore struct {
	images.Store
	meddle func()
}

func (s *meddlingStore) Delete(ctx context.Context, name string, options ...images.DeleteOpt) error {
	if meddle := s.meddle; meddle != nil {
		s.meddle = nil
		meddle()
	}
	return s.Store.Delete(ctx, name, options...)
}

func TestAnImageThatChangesAfterThePlanStays(t *testing.T) {
	const first, last = "r.io/app:1", "r.io/app:2"
	for change, meddle := range map[string]func(c testContainerd, name string){
		"came into use":       testContainerd.run,
		"was pinned":          testContainerd.pinAsOthers,
		"was pinned by ID":    func(c testContainerd, name string) { c.pinAsOthers(c.ids[name].String()) },
		"is another image":    func(c testContainerd, name string) { c.add(name, "rebuilt") },
		"gained a user's tag": func(c testContainerd, name string) { c.alias("corp.example/mine:1", name) },
	} {
		t.Run(change, func(t *testing.T) {
			c := newTestContainerd(t)
			c.add(first, first)
			c.add(last, last)
			// Images go in the order of their IDs.
			gone, changed := first, last
			if c.ids[first] > c.ids[last] {
				gone, changed = last, first
			}
			c.Images = &meddlingStore{c.Images, func() { meddle(c, changed) }}

			result, err := c.node("v1.8.0").Cleanup(c.ctx, listOf(t, []string{first, last}, "r.io/app:3"), CleanupOptions{Apply: true})
			require.NoError(t, err)
			assert.NotContains(t, c.names(), gone)
			assert.Contains(t, c.names(), c.ids[changed].String())
			if change != "gained a user's tag" {
				assert.Contains(t, c.names(), changed)
			}
			for _, decision := range result.Images {
				if decision.Remove {
					assert.NotContains(t, c.names(), decision.Name, "it is reported as removed")
				}
			}
		})
	}
}

func TestAllPreviousBeforeAnUpgradeRefusesAPlanWithoutWholeLists(t *testing.T) {
	c, n, list := stagedNode(t, "v1.7.1")
	before := c.names()
	edited := slices.Clone(list.Earlier)
	edited[1].Images = edited[1].Images[1:]
	for _, list.Earlier = range [][]api.ReleaseImages{nil, edited} {
		_, err := n.Cleanup(c.ctx, list, CleanupOptions{Apply: true})
		assert.ErrorIs(t, err, preload.ErrUnknownRelease)
		assert.Equal(t, before, c.names())
	}
}
