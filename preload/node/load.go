//go:build linux

package node

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// blobTask stores one blob for all the images that share it.
type blobTask struct {
	blob  ocispec.Descriptor
	image api.Image
	// late marks a blob that a staged archive may yet deliver.
	late bool
	// stored is valid once done is closed.
	stored bool
	done   chan struct{}
}

// loadImages starts the work on every image in group. An image gets its manifest and names
// as soon as its own blobs are in.
func (p *pass) loadImages(ctx context.Context, group *errgroup.Group, archivesRead <-chan struct{}) {
	tasks := map[digest.Digest]*blobTask{}
	var queue []*blobTask
	for _, step := range p.plan.Steps {
		if !p.hasWork(step) {
			continue
		}
		var needs []*blobTask
		for _, blob := range blobsOf(step) {
			if tasks[blob.Digest] == nil {
				tasks[blob.Digest] = &blobTask{blob: blob, image: step.Image, done: make(chan struct{})}
				queue = append(queue, tasks[blob.Digest])
			}
			task := tasks[blob.Digest]
			task.late = task.late || step.Original
			needs = append(needs, task)
		}
		group.Go(func() error { return p.tolerate(p.finishImage(ctx, step, needs)) })
	}
	ordered := make(chan *blobTask, len(queue))
	for _, task := range interleave(queue) {
		ordered <- task
	}
	close(ordered)
	for range p.Concurrency {
		group.Go(func() error { return p.work(ctx, ordered, archivesRead) })
	}
}

func blobsOf(step preload.Step) []ocispec.Descriptor {
	if step.Existing != nil {
		return nil
	}
	return append(slices.Clone(step.Layers), step.Image.Config)
}

// interleave takes blobs from the large and the small end in turn. The largest must not be
// left to run alone at the end, and small ones mostly wait for the disk, which hides well
// behind large ones. Late blobs come last.
func interleave(tasks []*blobTask) []*blobTask {
	late := slices.DeleteFunc(slices.Clone(tasks), func(t *blobTask) bool { return !t.late })
	tasks = slices.DeleteFunc(tasks, func(t *blobTask) bool { return t.late })
	slices.SortStableFunc(tasks, func(a, b *blobTask) int { return cmp.Compare(b.blob.Size, a.blob.Size) })
	var ordered []*blobTask
	for large, small := 0, len(tasks)-1; large <= small; large, small = large+1, small-1 {
		if ordered = append(ordered, tasks[large]); large < small {
			ordered = append(ordered, tasks[small])
		}
	}
	return append(ordered, late...)
}

func (p *pass) work(ctx context.Context, tasks <-chan *blobTask, archivesRead <-chan struct{}) error {
	for task := range tasks {
		if task.late {
			<-archivesRead
		}
		err := p.fetchBlob(ctx, task.image, task.blob, nil)
		task.stored = err == nil
		close(task.done)
		if err := p.tolerate(err); err != nil {
			return err
		}
	}
	return nil
}

// fetchBlob also serves for a blob that the node holds, which it puts under the lease.
func (p *pass) fetchBlob(ctx context.Context, image api.Image, blob ocispec.Descriptor, labels map[string]string) error {
	defer p.Progress.beats.Add(1)
	err := p.storeWithRetry(ctx, blob, labels, p.download(ctx, func(offset int64) (io.ReadCloser, error) {
		if !servedBy(image, blob.Digest) {
			return nil, fmt.Errorf("layer %s left the node during the preload: %w", blob.Digest, errdefs.ErrNotFound)
		}
		return p.repo.OpenBlob(ctx, image.Name, blob, offset)
	}))
	if err != nil {
		return fmt.Errorf("%s: %w", image.Name, err)
	}
	return nil
}

func servedBy(image api.Image, blob digest.Digest) bool {
	return blob == image.Config.Digest || blob == image.Manifest.Digest || blob == image.OriginalManifest.Digest ||
		slices.ContainsFunc(image.Layers, func(l api.Layer) bool { return blob == l.Blob.Digest || blob == l.Original.Digest })
}

func (p *pass) finishImage(ctx context.Context, step preload.Step, needs []*blobTask) error {
	for _, task := range needs {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-task.done:
		}
		if !task.stored {
			// The task has reported why.
			return nil
		}
	}
	if step.Existing != nil {
		return p.writeNames(ctx, step, *step.Existing)
	}
	manifest, err := p.writeManifest(ctx, step)
	if err != nil {
		return err
	}
	return p.writeNames(ctx, step, manifest)
}

// writeManifest stores the manifest with the labels by which containerd's collector follows it.
func (p *pass) writeManifest(ctx context.Context, step preload.Step) (ocispec.Descriptor, error) {
	labels := map[string]string{"containerd.io/gc.ref.content.config": step.Image.Config.Digest.String()}
	for i, layer := range step.Layers {
		labels[fmt.Sprintf("containerd.io/gc.ref.content.l.%d", i)] = layer.Digest.String()
	}
	if served, ok := step.Manifest(); ok {
		return plain(served), p.fetchBlob(ctx, step.Image, served, labels)
	}
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: plain(step.Image.Config), Layers: step.Layers,
	}
	manifest.Config.MediaType = ocispec.MediaTypeImageConfig
	data, err := json.Marshal(manifest)
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	own := ocispec.Descriptor{MediaType: manifest.MediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	return own, p.storeWithRetry(ctx, own, labels, func(offset int64) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(data[offset:])), nil
	})
}

// plain drops a descriptor's annotations, which can name another tag.
func plain(d ocispec.Descriptor) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: d.MediaType, Digest: d.Digest, Size: d.Size}
}
