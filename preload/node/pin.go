//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// The kubelet heeds only CRI's label. Ours and RKE2's say who set it.
const (
	criPinLabel  = "io.cri-containerd.pinned"
	rke2PinLabel = "io.cattle.rke2.pinned"
	ourPinLabel  = "upgrade-repo.harvesterhci.io/pinned"
	pinned       = "pinned"
)

// ErrNotOnNode reports an image that was to be pinned and that the node lacks.
var ErrNotOnNode = errors.New("not on this node")

func pinnedByOthers(labels map[string]string) bool {
	return labels[rke2PinLabel] != "" || labels[criPinLabel] == pinned && labels[ourPinLabel] == ""
}

// pinLabels returns the labels that pin an image which has the given ones. It does not claim
// a pin whose owner left no mark, since releasing ours would then release theirs.
func pinLabels(labels map[string]string) map[string]string {
	if labels[criPinLabel] == pinned && (labels[ourPinLabel] != "" || labels[rke2PinLabel] == "") {
		return nil
	}
	return map[string]string{criPinLabel: pinned, ourPinLabel: pinned}
}

// labelPaths limits an update to these labels, so that it cannot undo anyone else's.
func labelPaths(labels map[string]string) []string {
	var paths []string
	for key := range labels {
		paths = append(paths, "labels."+key)
	}
	return paths
}

// relabel sets labels on an image. An empty value removes one.
func (n *Node) relabel(ctx context.Context, record images.Image, labels map[string]string) error {
	if len(labels) == 0 {
		return nil
	}
	record.Labels = labels
	_, err := n.images.Update(ctx, record, labelPaths(labels)...)
	return n.failed("labelling "+record.Name, err)
}

// PinImages protects images that are already on the node from the kubelet's collection. It pins
// those that it finds, and names the absent or incomplete ones in an ErrNotOnNode.
func (n *Node) PinImages(ctx context.Context, names []string) error {
	s, err := n.survey(ctx, nil)
	if err != nil {
		return err
	}
	var absent []string
	for _, name := range names {
		if name, err = metadata.NormalizeName(name); err != nil {
			return err
		}
		if image, ok := s.Images[name]; !ok || !s.CanRun(image) {
			absent = append(absent, name)
		} else if err := n.relabel(ctx, s.records[name], pinLabels(s.records[name].Labels)); err != nil {
			return err
		}
	}
	if len(absent) > 0 {
		return fmt.Errorf("%s: %w; pull or import what is missing, then pin it", strings.Join(absent, ", "), ErrNotOnNode)
	}
	return nil
}

// Unpin releases the pins that carry our label, and what an unfinished preload still holds.
// An image that RKE2 has pinned too stays pinned.
func (n *Node) Unpin(ctx context.Context) (api.UnpinResult, error) {
	result := api.UnpinResult{Released: []string{}, StillPinned: []string{}, Unstaged: []string{}}
	records, err := n.images.List(ctx, fmt.Sprintf("labels.%q", ourPinLabel))
	if err != nil {
		return result, n.failed("listing images", err)
	}
	slices.SortFunc(records, func(a, b images.Image) int { return strings.Compare(a.Name, b.Name) })
	for _, record := range records {
		release := map[string]string{ourPinLabel: ""}
		shared := pinnedByOthers(record.Labels)
		if !shared {
			release[criPinLabel] = ""
		}
		if err := n.relabel(ctx, record, release); err != nil && !errdefs.IsNotFound(err) {
			return result, err
		}
		result.Released = append(result.Released, record.Name)
		if shared {
			result.StillPinned = append(result.StillPinned, record.Name)
		}
	}
	return result, n.dropLeases(ctx)
}
