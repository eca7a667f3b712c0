//go:build linux

package store

import (
	"context"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
)

// resource is a blob or a snapshot, as containerd's collector sees them.
type resource struct {
	blob     digest.Digest
	snapshot string
}

// Garbage predicts what containerd's collector frees when names are removed. It follows
// the same references, so content that something else holds is not counted.
type Garbage struct {
	state *State
	// roots are kept alive by something other than an image name, such as a container or a lease.
	roots []resource
	sizes map[resource]int64
}

// MeasureGarbage measures what only the candidate names hold. It must be called before they are
// removed, while their snapshots still exist.
func (s *Store) MeasureGarbage(ctx context.Context, state *State, candidates []string) (*Garbage, error) {
	g := &Garbage{state: state, sizes: map[resource]int64{}}
	if err := g.findRoots(ctx); err != nil {
		return nil, s.wrap("listing leases", err)
	}
	for _, r := range g.freed(candidates) {
		if r.snapshot == "" {
			g.sizes[r] = state.Blobs[r.blob]
			continue
		}
		usage, err := s.client.SnapshotService(s.snapshotter).Usage(ctx, r.snapshot)
		if err != nil && !errdefs.IsNotFound(err) {
			return nil, s.wrap("measuring a snapshot", err)
		}
		g.sizes[r] = usage.Size
	}
	return g, nil
}

// Size returns the bytes that removing these names frees. They must be among the candidates.
func (g *Garbage) Size(names []string) (size int64) {
	for _, r := range g.freed(names) {
		size += g.sizes[r]
	}
	return size
}

func (g *Garbage) findRoots(ctx context.Context) error {
	const rootLabel = "containerd.io/gc.root"
	for _, container := range g.state.containers {
		g.roots = append(g.roots, resource{snapshot: container.SnapshotKey})
	}
	for blob, info := range g.state.blobInfo {
		if _, root := info.Labels[rootLabel]; root {
			g.roots = append(g.roots, resource{blob: blob})
		}
	}
	for name, info := range g.state.snapshots {
		if _, root := info.Labels[rootLabel]; root {
			g.roots = append(g.roots, resource{snapshot: name})
		}
	}
	manager := g.state.store.client.LeasesService()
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
				g.roots = append(g.roots, resource{blob: digest.Digest(r.ID)})
			} else if strings.HasPrefix(r.Type, "snapshots/") {
				g.roots = append(g.roots, resource{snapshot: r.ID})
			}
		}
	}
	return nil
}

// freed returns the resources that are reachable only from the given names.
func (g *Garbage) freed(names []string) []resource {
	going, staying := []resource{}, slices.Clone(g.roots)
	goes := set.Of(names)
	for name, record := range g.state.Records {
		if goes[name] {
			going = append(going, resource{blob: record.Target.Digest})
		} else {
			staying = append(staying, resource{blob: record.Target.Digest})
		}
	}
	seen := map[resource]bool{}
	g.reach(staying, seen)
	return g.reach(going, seen)
}

// reach returns the resources that are reachable from pending and not yet in seen, and adds them to it.
func (g *Garbage) reach(pending []resource, seen map[resource]bool) (found []resource) {
	for len(pending) > 0 {
		r := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; seen[r] || r == (resource{}) {
			continue
		}
		seen[r], found = true, append(found, r)
		labels := g.state.blobInfo[r.blob].Labels
		if r.snapshot != "" {
			labels = g.state.snapshots[r.snapshot].Labels
			pending = append(pending, resource{snapshot: g.state.snapshots[r.snapshot].Parent})
		}
		for key, value := range labels {
			if strings.HasPrefix(key, "containerd.io/gc.ref.content") {
				pending = append(pending, resource{blob: digest.Digest(value)})
			} else if strings.HasPrefix(key, "containerd.io/gc.ref.snapshot."+g.state.store.snapshotter) {
				pending = append(pending, resource{snapshot: value})
			}
		}
	}
	return found
}
