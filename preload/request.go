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
		if !inv.hasBlob(layer.Blob.Digest) {
			answer.BytesUnpacked += layer.UnpackedSize
		}
	}
	return answer, nil
}

// describedInventory builds an inventory from a request. It assumes that the node holds each
// layer as the blob that the repo serves.
func describedInventory(wanted Wanted, request api.PreloadRequest) (Inventory, error) {
	inv := Inventory{Images: map[string]NodeImage{}, Blobs: map[digest.Digest]int64{}}
	byName, byID := map[string]api.Image{}, map[digest.Digest]api.Image{}
	for _, image := range wanted.Images {
		byName[image.Name], byID[image.ID] = image, image
	}
	for i, onNode := range request.Images {
		name, err := metadata.NormalizeName(onNode.Name)
		if err == nil && onNode.ID != "" {
			err = onNode.ID.Validate()
		}
		if err != nil {
			return Inventory{}, fmt.Errorf("images[%d]: %w", i, err)
		}
		if onNode.ID == "" {
			onNode.ID = byName[name].ID
		}
		image := NodeImage{Name: name, ID: onNode.ID}
		if known, ok := byID[onNode.ID]; ok {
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
