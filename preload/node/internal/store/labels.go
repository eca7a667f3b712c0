//go:build linux

package store

import (
	"context"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/opencontainers/go-digest"
)

// BlobLabels returns the labels that a blob has now.
func (s *Store) BlobLabels(ctx context.Context, blob digest.Digest) (map[string]string, error) {
	info, err := s.content.Info(ctx, blob)
	return info.Labels, s.wrap("reading the labels of "+blob.String(), err)
}

// SetBlobLabels sets labels on a blob and keeps its others. An empty value removes a label.
func (s *Store) SetBlobLabels(ctx context.Context, blob digest.Digest, labels map[string]string) error {
	_, err := s.content.Update(ctx, content.Info{Digest: blob, Labels: labels}, labelPaths(labels)...)
	return s.wrap("labelling "+blob.String(), err)
}

// RefreshWithLabels is a Refresh that also reads the labels of every blob again.
func (s *Store) RefreshWithLabels(ctx context.Context, earlier *State) (*State, error) {
	state, err := s.Refresh(ctx, earlier)
	if err != nil {
		return nil, err
	}
	state.BlobLabels = map[digest.Digest]map[string]string{}
	return state, s.wrap("listing blobs", s.content.Walk(ctx, func(info content.Info) error {
		state.BlobLabels[info.Digest] = info.Labels
		return nil
	}))
}
