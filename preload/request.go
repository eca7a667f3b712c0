package preload

import (
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// PlanRequest plans a preload for a node that is known only from its own description.
// It fails on a malformed name or digest.
func PlanRequest(wanted Wanted, request api.PreloadRequest) (api.PreloadPlan, error) {
	inv, err := describedInventory(wanted, request)
	if err != nil {
		return api.PreloadPlan{}, err
	}
	plan := NewPlan(wanted, inv, false)
	answer := api.PreloadPlan{BytesToFetch: plan.BytesToFetch, BytesReused: plan.BytesReused, Images: plan.Images()}
	for _, layer := range layersByDiffID(wanted.Images) {
		if !inv.has(layer.Blob.Digest) {
			answer.BytesUnpacked += layer.UnpackedSize
		}
	}
	return answer, nil
}

// describedInventory supposes that the node holds what it says in the repo's own form.
func describedInventory(wanted Wanted, request api.PreloadRequest) (Inventory, error) {
	inv := Inventory{Images: map[string]NodeImage{}, Blobs: map[digest.Digest]int64{}}
	byName, byID := map[string]api.Image{}, map[digest.Digest]api.Image{}
	for _, image := range wanted.Images {
		byName[image.Name], byID[image.ID] = image, image
	}
	for i, held := range request.Images {
		name, err := metadata.NormalizeName(held.Name)
		if err == nil && held.ID != "" {
			err = held.ID.Validate()
		}
		if err != nil {
			return Inventory{}, fmt.Errorf("images[%d]: %w", i, err)
		}
		if held.ID == "" {
			held.ID = byName[name].ID
		}
		image := NodeImage{Name: name, ID: held.ID}
		if known, ok := byID[held.ID]; ok {
			image.Target, inv.Blobs[known.ID] = known.Manifest, known.Config.Size
			for _, layer := range known.Layers {
				image.Layers, image.DiffIDs = append(image.Layers, layer.Blob), append(image.DiffIDs, layer.DiffID)
				inv.Blobs[layer.Blob.Digest] = layer.Blob.Size
			}
		}
		inv.Images[name] = image
	}
	layers := layersByDiffID(wanted.Images)
	for i, diffID := range request.Layers {
		if err := diffID.Validate(); err != nil {
			return Inventory{}, fmt.Errorf("layers[%d]: %w", i, err)
		}
		if layer, ok := layers[diffID]; ok {
			inv.Blobs[layer.Blob.Digest] = layer.Blob.Size
		}
	}
	return inv, nil
}
