//go:build linux

package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
)

// Image returns the record that a name has now.
func (s *Store) Image(ctx context.Context, name string) (images.Image, error) {
	record, err := s.images.Get(ctx, name)
	return record, s.wrap("looking up "+name, err)
}

// PutImage creates an image name or points it at a new target. Other labels on it are kept.
func (s *Store) PutImage(ctx context.Context, record images.Image) (images.Image, error) {
	written, err := s.images.Create(ctx, record)
	if errdefs.IsAlreadyExists(err) {
		written, err = s.images.Update(ctx, record, append(labelPaths(record.Labels), "target")...)
	}
	return written, s.wrap("naming "+record.Name, err)
}

// SetLabels sets labels on an image and keeps its others. An empty value removes a label.
func (s *Store) SetLabels(ctx context.Context, record images.Image, labels map[string]string) error {
	if len(labels) == 0 {
		return nil
	}
	record.Labels = labels
	_, err := s.images.Update(ctx, record, labelPaths(labels)...)
	return s.wrap("labelling "+record.Name, err)
}

// ImagesWithLabel returns the images that have a label, sorted by name.
func (s *Store) ImagesWithLabel(ctx context.Context, label string) ([]images.Image, error) {
	records, err := s.images.List(ctx, fmt.Sprintf("labels.%q", label))
	slices.SortFunc(records, func(a, b images.Image) int { return strings.Compare(a.Name, b.Name) })
	return records, s.wrap("listing images", err)
}

// RemoveImage removes an image name if it still exists. It passes the record's target, so that
// containerd 2 keeps a name that has since been moved to another image.
func (s *Store) RemoveImage(ctx context.Context, record images.Image) error {
	if err := s.images.Delete(ctx, record.Name, images.DeleteTarget(&record.Target)); !errdefs.IsNotFound(err) {
		return err
	}
	return nil
}

// Unpack makes an image's snapshots.
func (s *Store) Unpack(ctx context.Context, name string) error {
	record, err := s.images.Get(ctx, name)
	if err == nil {
		err = containerd.NewImage(s.client, record).Unpack(ctx, s.snapshotter)
	}
	return s.wrap("unpacking "+name, err)
}

// labelPaths limits an update to these labels, so that it cannot undo anyone else's.
func labelPaths(labels map[string]string) []string {
	var paths []string
	for key := range labels {
		paths = append(paths, "labels."+key)
	}
	return paths
}
