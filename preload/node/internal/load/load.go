//go:build linux

// Package load carries out a plan: it downloads the missing blobs into containerd, and then
// writes each image's manifest and names.
package load

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/imageplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/ledger"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/transfer"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Loader loads images into one containerd.
type Loader struct {
	Store *store.Store
	// State is the scan of Store from which the steps were planned.
	State      *store.State
	Downloader *transfer.Downloader
	// Names writes the names, and records which of them are ours.
	Names *ledger.Writer
	// Concurrency is the number of blobs in flight.
	Concurrency int
	// Pin also pins each image.
	Pin bool
}

// blobTask stores one blob for all the images that share it.
type blobTask struct {
	blob  ocispec.Descriptor
	image api.Image
	// missing is the blob's size, or 0 if the node already holds it.
	missing int64
	// inArchive marks a blob that a staged archive may deliver, so that it need not be downloaded.
	inArchive bool
	// err is valid once done is closed.
	err  error
	done chan struct{}
}

// HasWork reports whether Load would write anything for a step.
func (l *Loader) HasWork(step imageplan.Step) bool {
	return step.Existing == nil || len(l.nameChanges(step, *step.Existing)) > 0
}

// Load carries out the steps. An image gets its manifest and names as soon as its own blobs
// are stored. Blobs that a staged archive may deliver wait until archivesRead is closed.
//
// A damaged blob fails only the images that need it. Load finishes the others and then returns
// a transfer.ErrCorrupt. Any other error stops all work at once.
func (l *Loader) Load(ctx context.Context, steps []imageplan.Step, archivesRead <-chan struct{}) error {
	group, ctx := errgroup.WithContext(ctx)
	tasks := map[digest.Digest]*blobTask{}
	var allNeeds [][]*blobTask
	imageErrors := make([]error, len(steps))
	for i, step := range steps {
		if !l.HasWork(step) {
			continue
		}
		var needs []*blobTask
		for _, blob := range blobsOf(step) {
			if tasks[blob.Digest] == nil {
				tasks[blob.Digest] = &blobTask{blob: blob, image: step.Image, missing: max(blob.Size-l.State.Blobs[blob.Digest], 0), done: make(chan struct{})}
			}
			task := tasks[blob.Digest]
			task.inArchive = task.inArchive || step.Original
			needs = append(needs, task)
		}
		allNeeds = append(allNeeds, needs)
		group.Go(func() error {
			imageErrors[i] = l.finishImage(ctx, step, needs)
			return transfer.IgnoreCorrupt(imageErrors[i])
		})
	}
	blobs := newQueue(allNeeds, archivesRead)
	for worker := range l.Concurrency {
		group.Go(func() error { return l.fetchBlobs(ctx, blobs, worker%2 == 0) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, err := range imageErrors {
		if err != nil {
			return err
		}
	}
	return nil
}

func blobsOf(step imageplan.Step) []ocispec.Descriptor {
	if step.Existing != nil {
		return nil
	}
	return append(slices.Clone(step.Layers), step.Image.Config)
}

// fetchBlobs works from one end of the queue until it is empty.
func (l *Loader) fetchBlobs(ctx context.Context, blobs *queue, largest bool) error {
	for {
		task, err := blobs.next(ctx, largest)
		if task == nil {
			return err
		}
		task.err = l.fetchBlob(ctx, task.image, task.blob, nil)
		close(task.done)
		if err := transfer.IgnoreCorrupt(task.err); err != nil {
			return err
		}
	}
}

// fetchBlob downloads a blob. One that the node already holds is only put under the lease.
func (l *Loader) fetchBlob(ctx context.Context, image api.Image, blob ocispec.Descriptor, labels map[string]string) error {
	defer l.Downloader.Meter.NoteActivity()
	err := l.Store.WriteBlobWithRetry(ctx, blob, labels, func(offset int64) (io.ReadCloser, error) {
		if !servedBy(image, blob.Digest) {
			return nil, fmt.Errorf("layer %s was removed from the node during the preload: %w", blob.Digest, errdefs.ErrNotFound)
		}
		return l.Downloader.OpenBlob(ctx, image.Name, blob, offset)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", image.Name, err)
	}
	return nil
}

// servedBy reports whether the repo serves a blob for an image. It does not serve a layer that
// the plan reuses from the node in another compression.
func servedBy(image api.Image, blob digest.Digest) bool {
	return blob == image.Config.Digest || blob == image.Manifest.Digest || blob == image.OriginalManifest.Digest ||
		slices.ContainsFunc(image.Layers, func(l api.Layer) bool { return blob == l.Blob.Digest || blob == l.Original.Digest })
}

func (l *Loader) finishImage(ctx context.Context, step imageplan.Step, needs []*blobTask) error {
	for _, task := range needs {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-task.done:
		}
		if task.err != nil {
			return task.err
		}
	}
	if step.Existing != nil {
		return l.writeNames(ctx, step, *step.Existing)
	}
	manifest, err := l.writeManifest(ctx, step)
	if err != nil {
		return err
	}
	return l.writeNames(ctx, step, manifest)
}
