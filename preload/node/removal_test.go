//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/events"
	"github.com/containerd/containerd/v2/core/images"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// observedStore counts the listings of all names, and calls after once a given name is removed.
type observedStore struct {
	images.Store
	listings int
	name     string
	after    func()
}

func (s *observedStore) List(ctx context.Context, filters ...string) ([]images.Image, error) {
	s.listings++
	return s.Store.List(ctx, filters...)
}

func (s *observedStore) Delete(ctx context.Context, name string, options ...images.DeleteOpt) error {
	if name == s.name {
		defer s.after()
	}
	return s.Store.Delete(ctx, name, options...)
}

// loadedNode holds a preloaded release of count images, whose names it returns in order.
func loadedNode(t *testing.T, count int) (c testContainerd, observed *observedStore, repo Repo, names []string) {
	archive := repotest.Archive{Name: "images"}
	for i := range count {
		archive.Images = append(archive.Images, repotest.Image{Name: fmt.Sprintf("r.io/app%02d:1", i), Layers: []repotest.Layer{repotest.NewLayer(uint64(i), 10)}})
	}
	release := repotest.Release{Version: "v1.7.1", Archives: []repotest.Archive{archive}}
	c, repo = newTestContainerd(t), serve(t, release)
	_, err := c.node("").Preload(c.ctx, repo, roomy)
	require.NoError(t, err)
	for _, image := range archive.Images {
		c.ids[image.Name] = image.ID()
	}
	observed = &observedStore{Store: c.Images}
	c.Images = observed
	return c, observed, repo, release.Names()
}

// remover is a verb that removes images one at a time, in the order into which sort puts their tags.
type remover struct {
	sort func(c testContainerd, names []string)
	run  func(c testContainerd, repo Repo, names []string) error
}

var removers = map[string]remover{
	"cleanup": {
		sort: func(c testContainerd, names []string) {
			slices.SortFunc(names, func(a, b string) int { return strings.Compare(c.ids[a].String(), c.ids[b].String()) })
		},
		run: func(c testContainerd, _ Repo, names []string) error {
			_, err := c.node("v1.8.0").Cleanup(c.ctx, listOf(c.t, names, "r.io/new:1"), CleanupOptions{Apply: true})
			return err
		},
	},
	"undo": {
		sort: func(_ testContainerd, names []string) { slices.Sort(names) },
		run: func(c testContainerd, repo Repo, _ []string) error {
			_, err := c.node("").Undo(c.ctx, repo, UndoOptions{})
			return err
		},
	},
}

func TestMoreImagesToRemoveTakeNoMoreListings(t *testing.T) {
	for verb, remover := range removers {
		listings := func(count int) int {
			c, observed, repo, names := loadedNode(t, count)
			require.NoError(t, remover.run(c, repo, names))
			require.Empty(t, imageNames(c.ctx, t, observed.Store))
			return observed.listings
		}
		assert.Equal(t, listings(3), listings(9), verb)
	}
}

// brokenEvents delivers nothing, as after a restart of containerd.
type brokenEvents struct{ containerd.EventService }

func (brokenEvents) Subscribe(context.Context, ...string) (<-chan *events.Envelope, <-chan error) {
	errs := make(chan error, 1)
	errs <- errors.New("the connection was closed")
	return nil, errs
}

// By the last of four images, a verb no longer lists every name unless it has a reason to.
func TestAChangeJustBeforeAnImagesTurnIsSeen(t *testing.T) {
	// Neither the name nor the manifest of this one shows which image it is.
	otherManifest := func(c testContainerd, name string) {
		config := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageConfig, Digest: c.ids[name]}
		c.put("corp.example/mine:1", c.write(ocispec.MediaTypeImageManifest, ocispec.Manifest{Config: config}, config.Digest))
	}
	for change, meddle := range map[string]func(c testContainerd, name string){
		"came into use":                    testContainerd.run,
		"was pinned":                       testContainerd.pinAsOthers,
		"gained a tag":                     func(c testContainerd, name string) { c.alias("corp.example/mine:1", name) },
		"gained a tag with a new manifest": otherManifest,
	} {
		for verb, remover := range removers {
			for _, withEvents := range []bool{true, false} {
				t.Run(fmt.Sprintf("%s, %s, events %t", verb, change, withEvents), func(t *testing.T) {
					c, observed, repo, names := loadedNode(t, 4)
					if !withEvents {
						c.Events = brokenEvents{c.Events}
					}
					remover.sort(c, names)
					observed.name, observed.after = names[2], func() { meddle(c, names[3]) }

					require.NoError(t, remover.run(c, repo, names))
					assert.Contains(t, c.names(), c.ids[names[3]].String())
					assert.NotContains(t, c.names(), c.ids[names[2]].String())
				})
			}
		}
	}
}

func TestUndoSeesANoteThatChangesJustBeforeAnImagesTurn(t *testing.T) {
	c, observed, repo, names := loadedNode(t, 4)
	observed.name, observed.after = names[2], func() {
		note := map[string]string{"upgrade-repo.harvesterhci.io/name/" + names[3]: ""}
		require.NoError(t, c.Store(t).SetBlobLabels(c.ctx, c.ids[names[3]], note))
	}
	require.NoError(t, removers["undo"].run(c, repo, names))
	assert.ElementsMatch(t, []string{names[3], c.ids[names[3]].String()}, c.names())
}
