//go:build linux

package load

import (
	"context"
	"maps"
	"slices"

	"github.com/containerd/containerd/v2/core/images"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/imageplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/pin"
)

// CRI marks the images that it knows with this label, and adds no names to one that has it.
const managedLabel = "io.cri-containerd.image"

// nameChanges returns the records that are to be written for an image, the ID before the
// tag. There is never a "repository@digest" name: manifests can differ between nodes, and
// KubeVirt would ask a migration's target for this node's digest.
func (l *Loader) nameChanges(step imageplan.Step, target ocispec.Descriptor) []images.Image {
	var changes []images.Image
	id := step.Image.ID.String()
	byID, named := l.State.Images[id]
	// RKE2's own import moves only the tag. If the ID still referred to the layers in another
	// compression, the node would store both copies.
	otherLayers := step.Original && !slices.EqualFunc(byID.Layers, step.Layers, func(a, b ocispec.Descriptor) bool { return a.Digest == b.Digest })
	if !named || byID.ID != step.Image.ID || l.State.Flaw(byID) != "" || otherLayers {
		changes = append(changes, images.Image{Name: id, Target: withoutAnnotations(target), Labels: map[string]string{managedLabel: "managed"}})
	} else if l.Names.Outdated(id, false) {
		changes = append(changes, images.Image{Name: id, Target: byID.Target})
	}
	record := l.State.Records[step.Image.Name]
	labels := map[string]string{}
	if l.Pin {
		maps.Copy(labels, pin.Add(record.Labels))
	}
	if record.Target.Digest == target.Digest && len(labels) > 0 {
		// Only the pin is new, so the target keeps its annotations.
		changes = append(changes, images.Image{Name: record.Name, Target: record.Target, Labels: labels})
	} else if record.Target.Digest != target.Digest {
		labels[managedLabel] = "managed"
		changes = append(changes, images.Image{Name: step.Image.Name, Target: withoutAnnotations(target), Labels: labels})
	} else if step.Existing == nil || l.Names.Outdated(record.Name, l.Pin) {
		// A repair can replace the config, and the name's note then has to be written again.
		changes = append(changes, images.Image{Name: record.Name, Target: record.Target})
	}
	return changes
}

func (l *Loader) writeNames(ctx context.Context, step imageplan.Step, target ocispec.Descriptor) error {
	defer l.Downloader.Meter.NoteActivity()
	for _, record := range l.nameChanges(step, target) {
		if err := l.Names.Put(ctx, step.Image.ID, record, l.Pin && record.Name == step.Image.Name); err != nil {
			return err
		}
	}
	return nil
}
