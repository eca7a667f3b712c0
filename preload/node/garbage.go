//go:build linux

package node

import (
	"context"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
)

// resource is a blob or a snapshot, as containerd's collector sees them.
type resource struct {
	blob     digest.Digest
	snapshot string
}

// garbage foretells what containerd's collector frees when names are removed. It follows
// the same references, so content that something else holds is not counted.
type garbage struct {
	held *survey
	// anchors are held by something other than an image's name.
	anchors []resource
	sizes   map[resource]int64
}

// newGarbage can answer for any subset of the candidate names.
func (n *Node) newGarbage(ctx context.Context, held *survey, candidates []string) (*garbage, error) {
	g := &garbage{held: held, sizes: map[resource]int64{}}
	if err := g.findAnchors(ctx); err != nil {
		return nil, n.failed("listing leases", err)
	}
	for _, r := range g.freed(candidates) {
		if r.snapshot == "" {
			g.sizes[r] = held.Blobs[r.blob]
			continue
		}
		usage, err := n.client.SnapshotService(n.config.Snapshotter).Usage(ctx, r.snapshot)
		if err != nil && !errdefs.IsNotFound(err) {
			return nil, n.failed("measuring a snapshot", err)
		}
		g.sizes[r] = usage.Size
	}
	return g, nil
}

func (g *garbage) size(names []string) (size int64) {
	for _, r := range g.freed(names) {
		size += g.sizes[r]
	}
	return size
}

func (g *garbage) findAnchors(ctx context.Context) error {
	const rootLabel = "containerd.io/gc.root"
	for _, container := range g.held.containers {
		g.anchors = append(g.anchors, resource{snapshot: container.SnapshotKey})
	}
	for blob, info := range g.held.blobs {
		if _, root := info.Labels[rootLabel]; root {
			g.anchors = append(g.anchors, resource{blob: blob})
		}
	}
	for name, info := range g.held.snapshots {
		if _, root := info.Labels[rootLabel]; root {
			g.anchors = append(g.anchors, resource{snapshot: name})
		}
	}
	manager := g.held.node.client.LeasesService()
	leases, err := manager.List(ctx)
	if err != nil {
		return err
	}
	for _, lease := range leases {
		leased, err := manager.ListResources(ctx, lease)
		if err != nil && !errdefs.IsNotFound(err) {
			return err
		}
		for _, r := range leased {
			if r.Type == "content" {
				g.anchors = append(g.anchors, resource{blob: digest.Digest(r.ID)})
			} else if strings.HasPrefix(r.Type, "snapshots/") {
				g.anchors = append(g.anchors, resource{snapshot: r.ID})
			}
		}
	}
	return nil
}

// freed returns what only the given names lead to.
func (g *garbage) freed(names []string) []resource {
	going, staying := []resource{}, slices.Clone(g.anchors)
	for name, record := range g.held.records {
		if slices.Contains(names, name) {
			going = append(going, resource{blob: record.Target.Digest})
		} else {
			staying = append(staying, resource{blob: record.Target.Digest})
		}
	}
	seen := map[resource]bool{}
	g.reach(staying, seen)
	return g.reach(going, seen)
}

// reach returns what the pending resources lead to and was not seen before.
func (g *garbage) reach(pending []resource, seen map[resource]bool) (found []resource) {
	for len(pending) > 0 {
		r := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; seen[r] || r == (resource{}) {
			continue
		}
		seen[r], found = true, append(found, r)
		labels := g.held.blobs[r.blob].Labels
		if r.snapshot != "" {
			labels = g.held.snapshots[r.snapshot].Labels
			pending = append(pending, resource{snapshot: g.held.snapshots[r.snapshot].Parent})
		}
		for key, value := range labels {
			if strings.HasPrefix(key, "containerd.io/gc.ref.content") {
				pending = append(pending, resource{blob: digest.Digest(value)})
			} else if strings.HasPrefix(key, "containerd.io/gc.ref.snapshot."+g.held.node.config.Snapshotter) {
				pending = append(pending, resource{snapshot: value})
			}
		}
	}
	return found
}
