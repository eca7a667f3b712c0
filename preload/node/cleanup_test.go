//go:build linux

package node

import (
	"context"
	"errors"
	"testing"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/stretchr/testify/assert"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// failingStore stands in for containerd, which cannot be made to refuse one removal.
// The tests against real ones are in cmd/isotool/e2e.
type failingStore struct {
	images.Store
	failures map[string]error
	deleted  []string
}

func (s *failingStore) Delete(_ context.Context, name string, _ ...images.DeleteOpt) error {
	if s.failures[name] == nil {
		s.deleted = append(s.deleted, name)
	}
	return s.failures[name]
}

func TestOneFailedRemovalDoesNotStopTheRest(t *testing.T) {
	store := &failingStore{failures: map[string]error{"id-a": errors.New("database is locked"), "id-b": errdefs.ErrNotFound}}
	sweep := preload.Sweep{
		Removals:  [][]string{{"id-a", "tag-a"}, {"id-b", "tag-b"}, {"id-c", "tag-c"}},
		Decisions: []api.CleanupDecision{{Name: "tag-a", Remove: true}, {Name: "tag-b", Remove: true}},
	}
	removed, err := (&Node{images: store}).removeAll(t.Context(), &survey{}, sweep)
	assert.ErrorIs(t, err, ErrRemovalFailed)
	assert.Equal(t, []string{"tag-b", "id-c", "tag-c"}, store.deleted, "tag-a stays, for the next run to find id-a by")
	assert.Equal(t, []string{"id-b", "tag-b", "id-c", "tag-c"}, removed)
	assert.Equal(t, "database is locked", sweep.Decisions[0].Error)
	assert.Empty(t, sweep.Decisions[1].Error)
}
