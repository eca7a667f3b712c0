package preload

import (
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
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

// Step is the work for one name.
type Step struct {
	Image api.Image
	State api.ImageState
	// Existing is a whole manifest of this image on the node. With it only names are written.
	Existing *ocispec.Descriptor
	// Layers is the form that each layer is to have: the node's own where it has one.
	Layers []ocispec.Descriptor
	// Original reports that the image is to be stored as its archive holds it.
	Original     bool
	BytesToFetch int64
}

// NewPlan plans a preload. With stageRKE2, RKE2 will import its archives itself, so its
// images get the archive's own manifests and layers and are stored only once.
func NewPlan(wanted Wanted, inv Inventory, stageRKE2 bool) Plan {
	p := planner{inv: inv, forms: inv.layerForms(), counted: set[digest.Digest]{}, byID: map[digest.Digest][]NodeImage{}}
	for _, name := range slices.Sorted(maps.Keys(inv.Images)) {
		if image := inv.Images[name]; inv.Flaw(image) == "" {
			p.byID[image.ID] = append(p.byID[image.ID], image)
		}
	}
	// Original layers are fixed first, so that other images can share them.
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

// Images gives each step's outline.
func (p Plan) Images() []api.PreloadImage {
	images := make([]api.PreloadImage, len(p.Steps))
	for i, step := range p.Steps {
		images[i] = api.PreloadImage{Name: step.Image.Name, ID: step.Image.ID, State: step.State, BytesToFetch: step.BytesToFetch}
	}
	return images
}

// Manifest returns the repo's manifest that lists exactly the step's layers. There is none
// when the step mixes the repo's layers with the node's own.
func (s Step) Manifest() (ocispec.Descriptor, bool) {
	switch {
	case hasOriginalLayers(s.Image, s.Layers):
		return s.Image.OriginalManifest, true
	case slices.EqualFunc(s.Layers, s.Image.Layers, func(d ocispec.Descriptor, l api.Layer) bool { return d.Digest == l.Blob.Digest }):
		return s.Image.Manifest, true
	}
	return ocispec.Descriptor{}, false
}

func hasOriginalLayers(image api.Image, layers []ocispec.Descriptor) bool {
	return slices.EqualFunc(layers, image.Layers, func(d ocispec.Descriptor, l api.Layer) bool { return d.Digest == l.Original.Digest })
}

type planner struct {
	plan Plan
	inv  Inventory
	// byID holds the node's whole images.
	byID map[digest.Digest][]NodeImage
	// forms maps a diff ID to the blob that the node has for it, or will have.
	forms   map[digest.Digest]ocispec.Descriptor
	counted set[digest.Digest]
}

func (p *planner) add(image api.Image, original bool) {
	step := Step{Image: image, Original: original}
	step.State, _ = p.inv.state(image.Name, image.ID)
	if existing, ok := p.existing(image, original); ok {
		step.Existing, step.Layers = &existing.Target, existing.Layers
	} else {
		for _, layer := range image.Layers {
			step.Layers = append(step.Layers, p.form(layer, original))
		}
		step.BytesToFetch += p.need(image.Config)
		if manifest, ok := step.Manifest(); ok {
			step.BytesToFetch += p.need(manifest)
		}
	}
	for i, layer := range step.Layers {
		if p.inv.has(layer.Digest) {
			if p.counted.add(layer.Digest) {
				p.plan.BytesReused += image.Layers[i].Blob.Size
			}
		} else if size := p.need(layer); !original {
			step.BytesToFetch += size
		}
	}
	p.plan.BytesToFetch += step.BytesToFetch
	p.plan.Steps = append(p.plan.Steps, step)
}

// existing finds a whole copy of the image, under its own name if it can.
func (p *planner) existing(image api.Image, original bool) (found NodeImage, ok bool) {
	for _, held := range p.byID[image.ID] {
		if len(held.Layers) != len(image.Layers) || original && !hasOriginalLayers(image, held.Layers) {
			continue
		}
		if !ok || held.Name == image.Name {
			found, ok = held, true
		}
	}
	return found, ok
}

func (p *planner) form(layer api.Layer, original bool) ocispec.Descriptor {
	form, known := p.forms[layer.DiffID]
	switch {
	case original, p.inv.has(layer.Original.Digest):
		form = layer.Original
	case !known:
		form = layer.Blob
	}
	p.forms[layer.DiffID] = form
	return form
}

// need returns the bytes of a blob that are still to be stored and were not counted before.
func (p *planner) need(blob ocispec.Descriptor) int64 {
	if p.inv.has(blob.Digest) || !p.counted.add(blob.Digest) {
		return 0
	}
	size := max(blob.Size-p.inv.Partial[blob.Digest], 0)
	p.plan.BytesToStore += size
	return size
}

// layerForms maps diff IDs to the node's blobs, described as an OCI manifest needs them.
func (inv Inventory) layerForms() map[digest.Digest]ocispec.Descriptor {
	forms := map[digest.Digest]ocispec.Descriptor{}
	for _, name := range slices.Sorted(maps.Keys(inv.Images)) {
		image := inv.Images[name]
		for i, diffID := range image.DiffIDs {
			layer := image.Layers[i]
			if mediaType := ociLayerType(layer, diffID); mediaType != "" && inv.has(layer.Digest) {
				forms[diffID] = ocispec.Descriptor{MediaType: mediaType, Digest: layer.Digest, Size: inv.Blobs[layer.Digest]}
			}
		}
	}
	return forms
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
