//go:build linux

package node

import (
	"context"
	"maps"
	"slices"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
)

// CRI marks the images that it knows with this label, and adds no names to one that has it.
const managedLabel = "io.cri-containerd.image"

// unpackers is low because unpacking is bound by the disk.
const unpackers = 2

// nameChanges returns the records that are to be written for an image, the ID before the
// tag. There is never a "repository@digest" name: manifests can differ between nodes, and
// KubeVirt would ask a migration's target for this node's digest.
func (p *pass) nameChanges(step preload.Step, target ocispec.Descriptor) []images.Image {
	var changes []images.Image
	id := step.Image.ID.String()
	byID, named := p.held.Images[id]
	// RKE2's own import moves only the tag, so an ID left on other layers would keep both.
	otherLayers := step.Original && !slices.EqualFunc(byID.Layers, step.Layers, func(a, b ocispec.Descriptor) bool { return a.Digest == b.Digest })
	if !named || byID.ID != step.Image.ID || p.held.Flaw(byID) != "" || otherLayers {
		changes = append(changes, images.Image{Name: id, Target: plain(target), Labels: map[string]string{managedLabel: "managed"}})
	}
	record := p.held.records[step.Image.Name]
	labels := map[string]string{}
	if p.Pin {
		maps.Copy(labels, pinLabels(record.Labels))
	}
	if len(labels) > 0 || record.Target.Digest != target.Digest {
		labels[managedLabel] = "managed"
		changes = append(changes, images.Image{Name: step.Image.Name, Target: plain(target), Labels: labels})
	}
	return changes
}

func (p *pass) writeNames(ctx context.Context, step preload.Step, target ocispec.Descriptor) error {
	defer p.Progress.beats.Add(1)
	for _, record := range p.nameChanges(step, target) {
		_, err := p.images.Create(ctx, record)
		if errdefs.IsAlreadyExists(err) {
			_, err = p.images.Update(ctx, record, append(labelPaths(record.Labels), "target")...)
		}
		if err != nil {
			return p.failed("naming "+step.Image.Name, err)
		}
	}
	return nil
}

// unpack makes the snapshots of every image that this node can run.
func (r *run) unpack(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(unpackers)
	for _, image := range r.wanted.Images {
		if platform, err := platforms.Parse(image.Platform); err == nil && !platforms.Default().Match(platform) {
			continue
		}
		group.Go(func() error {
			record, err := r.images.Get(ctx, image.Name)
			if err == nil {
				err = containerd.NewImage(r.client, record).Unpack(ctx, r.config.Snapshotter)
			}
			return r.failed("unpacking "+image.Name, err)
		})
	}
	return group.Wait()
}
