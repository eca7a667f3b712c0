package preload

import (
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/imageplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Plan is the work that brings a node's containerd to a release. Each blob counts once.
type Plan struct {
	Steps []Step
	// BytesToFetch leaves out the layers that can be taken from a staged archive.
	BytesToFetch int64
	// BytesToStore is how much the content store grows.
	BytesToStore int64
	// BytesReused is the compressed size of the layers that the node already holds.
	BytesReused int64
}

// NewPlan plans a preload. With stageRKE2, RKE2 will import its archives itself, so its
// images get the archive's own manifests and layers and are stored only once.
func NewPlan(wanted Wanted, inv Inventory, stageRKE2 bool) Plan {
	p := planner{inv: inv, layerBlobs: inv.layerBlobs(), counted: set.Set[digest.Digest]{}, byID: map[digest.Digest][]NodeImage{}}
	for _, name := range slices.Sorted(maps.Keys(inv.Images)) {
		if image := inv.Images[name]; inv.Flaw(image) == "" {
			p.byID[image.ID] = append(p.byID[image.ID], image)
		}
	}
	// Original layers are chosen first, so that other images can share them.
	for _, original := range []bool{true, false} {
		for _, image := range wanted.Images {
			if original == (stageRKE2 && (wanted.rke2[image.Name] || image.Group == metadata.GroupRKE2)) {
				p.add(image, original)
			}
		}
	}
	slices.SortFunc(p.plan.Steps, func(a, b Step) int { return strings.Compare(a.Image.Name, b.Image.Name) })
	return p.plan
}

// Images returns the state of each image and the bytes to fetch for it.
func (p Plan) Images() []api.PreloadImage {
	images := make([]api.PreloadImage, len(p.Steps))
	for i, step := range p.Steps {
		images[i] = api.PreloadImage{Name: step.Image.Name, ID: step.Image.ID, State: step.State, BytesToFetch: step.BytesToFetch}
	}
	return images
}

type planner struct {
	plan Plan
	inv  Inventory
	// byID holds the node's complete images.
	byID map[digest.Digest][]NodeImage
	// layerBlobs maps a diff ID to the blob that the node has for it, or will have.
	layerBlobs map[digest.Digest]ocispec.Descriptor
	counted    set.Set[digest.Digest]
}

func (p *planner) add(image api.Image, original bool) {
	step := imageplan.Step{Image: image, Original: original}
	step.State, _ = p.inv.state(image.Name, image.ID)
	if existing, ok := p.findCopy(image, original); ok {
		step.Existing, step.Layers = &existing.Target, existing.Layers
	} else {
		for _, layer := range image.Layers {
			step.Layers = append(step.Layers, p.chooseBlob(layer, original))
		}
		step.BytesToFetch += p.countMissing(image.Config)
		if manifest, ok := step.Manifest(); ok {
			step.BytesToFetch += p.countMissing(manifest)
		}
	}
	for i, layer := range step.Layers {
		if p.inv.hasBlob(layer.Digest) {
			if p.counted.Add(layer.Digest) {
				p.plan.BytesReused += image.Layers[i].Blob.Size
			}
		} else if size := p.countMissing(layer); !original {
			step.BytesToFetch += size
		}
	}
	p.plan.BytesToFetch += step.BytesToFetch
	p.plan.Steps = append(p.plan.Steps, Step(step))
}

// findCopy finds a complete copy of the image on the node, preferring the one under its own name.
func (p *planner) findCopy(image api.Image, original bool) (found NodeImage, ok bool) {
	for _, onNode := range p.byID[image.ID] {
		if len(onNode.Layers) != len(image.Layers) || original && !imageplan.HasOriginalLayers(image, onNode.Layers) {
			continue
		}
		if !ok || onNode.Name == image.Name {
			found, ok = onNode, true
		}
	}
	return found, ok
}

// chooseBlob picks the blob that is to hold a layer, preferring one that the node already has.
func (p *planner) chooseBlob(layer api.Layer, original bool) ocispec.Descriptor {
	blob, known := p.layerBlobs[layer.DiffID]
	switch {
	// A damaged blob is replaced under its own digest, since other images may share it.
	case !original && p.inv.Damaged[layer.Blob.Digest]:
		blob = layer.Blob
	case original, p.inv.hasBlob(layer.Original.Digest), p.inv.Damaged[layer.Original.Digest]:
		blob = layer.Original
	case !known:
		blob = layer.Blob
	}
	p.layerBlobs[layer.DiffID] = blob
	return blob
}

// countMissing returns the bytes of a blob that are still to be stored and were not counted before.
func (p *planner) countMissing(blob ocispec.Descriptor) int64 {
	if p.inv.hasBlob(blob.Digest) || !p.counted.Add(blob.Digest) {
		return 0
	}
	size := max(blob.Size-p.inv.Partial[blob.Digest], 0)
	p.plan.BytesToStore += size
	return size
}

// layerBlobs maps diff IDs to the node's blobs, described as an OCI manifest needs them.
func (inv Inventory) layerBlobs() map[digest.Digest]ocispec.Descriptor {
	blobs := map[digest.Digest]ocispec.Descriptor{}
	for _, name := range slices.Sorted(maps.Keys(inv.Images)) {
		image := inv.Images[name]
		for i, diffID := range image.DiffIDs {
			layer := image.Layers[i]
			if mediaType := ociLayerType(layer, diffID); mediaType != "" && inv.hasBlob(layer.Digest) {
				blobs[diffID] = ocispec.Descriptor{MediaType: mediaType, Digest: layer.Digest, Size: inv.Blobs[layer.Digest]}
			}
		}
	}
	return blobs
}

// ociLayerType returns "" for a layer that cannot be shared, such as an encrypted one.
func ociLayerType(layer ocispec.Descriptor, diffID digest.Digest) string {
	switch {
	case layer.Digest == diffID:
		return ocispec.MediaTypeImageLayer
	case strings.HasSuffix(layer.MediaType, "gzip"):
		return ocispec.MediaTypeImageLayerGzip
	case strings.HasSuffix(layer.MediaType, "zstd"):
		return ocispec.MediaTypeImageLayerZstd
	}
	return ""
}
