//go:build linux

package ledger

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
)

// Writer writes image names for one release, each after its note, so that a run that is killed
// leaves no name without one. It is safe for concurrent use.
type Writer struct {
	Store *store.Store
	// State is a recent scan of Store.
	State   *store.State
	Release string
	// NodeRelease is the release that the node runs, or "" if that is not known.
	NodeRelease string

	// mu keeps two tags of one image from writing the note of its ID at the same time.
	mu sync.Mutex
}

// Outdated reports whether the note of a name that is already right has yet to name the release.
func (w *Writer) Outdated(name string, pinned bool) bool {
	n := noteOf(w.State, name)
	return w.joined(n, w.State.Records[name], pinned).label() != n.label()
}

// joined adds the release to those that need a name, so that an undo of another one leaves it.
func (w *Writer) joined(n note, record images.Image, pinned bool) note {
	if n.describes(record) {
		n.Releases = with(n.Releases, w.Release)
	}
	if pinned {
		n.PinnedFor = with(n.PinnedFor, w.Release)
	}
	return n
}

// Put creates or updates a name of the image with the given ID. pinned notes that the release
// wants it pinned; the pin's own labels are the caller's to put in record.
func (w *Writer) Put(ctx context.Context, id digest.Digest, record images.Image, pinned bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	// The scan can be days old when the rate is limited, so the name and its note are read again.
	now, key := time.Now(), labelPrefix+record.Name
	existing, err := w.Store.Image(ctx, record.Name)
	isNew := errdefs.IsNotFound(err)
	if err != nil && !isNew {
		return err
	}
	labels, err := w.Store.BlobLabels(ctx, id)
	if err != nil {
		return err
	}
	// A damaged config that this run has replaced lost its labels, but the scan still has them.
	n := parse(cmp.Or(labels[key], w.State.BlobLabels[id][key]))
	ours := change{Releases: []string{w.Release}, NodeRelease: w.NodeRelease, NotedAt: now}
	if isNew {
		n.change = ours
	} else if previousID := w.State.IDOf(ctx, existing.Target); previousID != "" && previousID != id {
		// A pin moves with its name.
		n = noteOf(w.State, record.Name)
		n.change = ours
		n.Previous, n.CreatedAt = briefly(existing.Target), existing.CreatedAt
	}
	if n = w.joined(n, existing, pinned); n.label() != labels[key] {
		if err := w.Store.SetBlobLabels(ctx, id, map[string]string{key: n.label()}); err != nil {
			return err
		}
	}
	written, err := w.Store.PutImage(ctx, record)
	if err != nil || !isNew {
		return err
	}
	n.CreatedAt = written.CreatedAt
	return w.Store.SetBlobLabels(ctx, id, map[string]string{key: n.label()})
}

// briefly drops annotations that are too long for a label, which holds 4 KiB.
func briefly(target ocispec.Descriptor) *ocispec.Descriptor {
	if len(note{change: change{Releases: []string{""}, Previous: &target}}.label()) > 2<<10 {
		return &ocispec.Descriptor{MediaType: target.MediaType, Digest: target.Digest, Size: target.Size}
	}
	return &target
}

// Apply writes the edits. An image that has been collected since needs none.
func (e Edits) Apply(ctx context.Context, to *store.Store) error {
	for id, labels := range e {
		if err := to.SetBlobLabels(ctx, id, labels); err != nil && !errdefs.IsNotFound(err) {
			return err
		}
	}
	return nil
}
