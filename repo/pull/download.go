package pull

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/semaphore"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/diskspace"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
)

const copyBuffer = 256 << 10

// downloader brings each blob into the layout once, however many images have it.
type downloader struct {
	layout   *layout
	jobs     *semaphore.Weighted
	progress func(done, total int64)
	// files has every blob and manifest of the plans. The map does not change.
	files map[digest.Digest]*file

	total                     int64
	done                      atomic.Int64
	fetched, reused, received atomic.Int64
}

// file is one file under blobs/. Whoever holds its lock stores it.
type file struct {
	sync.Mutex
	size   int64
	stored bool
	// counted is its share of the progress.
	counted int64
}

func newDownloader(into *layout, plans []*plan, opts Options) *downloader {
	d := &downloader{layout: into, jobs: semaphore.NewWeighted(int64(opts.Jobs)), progress: opts.Progress, files: map[digest.Digest]*file{}}
	for _, plan := range plans {
		for _, tree := range plan.trees {
			for _, part := range slices.Concat(tree.blobs, tree.manifests) {
				if tree.err == nil && d.files[part.Digest] == nil {
					d.files[part.Digest] = &file{size: part.Size}
					d.total += part.Size
				}
			}
		}
	}
	return d
}

func (d *downloader) requireSpace() error {
	var need int64
	for blob, file := range d.files {
		path := d.layout.blobPath(blob)
		need += max(file.size-max(sizeOf(path), sizeOf(d.layout.partialPath(path))), 0)
	}
	return diskspace.Require(d.layout.dir, need)
}

// store writes the manifests last, so that none is in the layout without what it lists.
func (d *downloader) store(ctx context.Context, from *repository, t *tree) error {
	errs := make([]error, len(t.blobs))
	forEach(t.blobs, from.Jobs, func(i int) {
		errs[i] = d.once(ctx, t.blobs[i], func(f *file) error { return d.storeBlob(ctx, from, t.blobs[i], f) })
	})
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	for _, manifest := range t.manifests {
		err := d.once(ctx, manifest, func(*file) error {
			if d.layout.document(manifest.Digest) != nil {
				return nil
			}
			return d.layout.writeFile(d.layout.blobPath(manifest.Digest), manifest.Data)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// once lets the next image try its own repository if storing a shared blob has failed.
func (d *downloader) once(ctx context.Context, blob ocispec.Descriptor, store func(*file) error) error {
	f := d.files[blob.Digest]
	f.Lock()
	defer f.Unlock()
	if f.stored {
		return nil
	}
	if err := d.jobs.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.jobs.Release(1)
	err := store(f)
	f.stored = err == nil
	d.count(f, f.size)
	return err
}

func (d *downloader) count(f *file, bytes int64) {
	done := d.done.Add(bytes - f.counted)
	if f.counted = bytes; d.progress != nil {
		d.progress(done, d.total)
	}
}

func (d *downloader) storeBlob(ctx context.Context, from *repository, blob ocispec.Descriptor, f *file) error {
	path := d.layout.blobPath(blob.Digest)
	if d.isIntact(ctx, path, blob, f) {
		d.reused.Add(1)
		return nil
	}
	var err error
	if blob.Size == int64(len(blob.Data)) && digest.FromBytes(blob.Data) == blob.Digest {
		// The blob is empty, or lies in the manifest, or has been read already.
		d.received.Add(blob.Size)
		err = d.layout.writeFile(path, blob.Data)
	} else {
		resumed := sizeOf(d.layout.partialPath(path)) > 0
		err = d.download(ctx, from, blob, f)
		// Another server of a CDN may state another ETag, and an earlier run's bytes may have been damaged.
		if errors.Is(err, httpio.ErrChanged) || errors.Is(err, errWrongBytes) && resumed {
			err = d.download(ctx, from, blob, f)
		}
	}
	switch {
	case err == nil:
		d.fetched.Add(1)
	case errors.Is(err, errWrongBytes):
		return from.wrongBytes(blob.Digest)
	case statusOf(err) == http.StatusNotFound:
		return fmt.Errorf("%s has its manifest but lacks the blob %s; have the image pushed there again", from.host, blob.Digest)
	}
	return err
}

// isIntact hashes a blob of an earlier run, so that running again repairs a layout.
func (d *downloader) isIntact(ctx context.Context, path string, blob ocispec.Descriptor, f *file) bool {
	stored, err := os.Open(path)
	if err != nil {
		return false
	}
	defer stored.Close()
	verifier := blob.Digest.Verifier()
	d.count(f, 0)
	n, err := d.copy(ctx, verifier, stored, f)
	return err == nil && n == blob.Size && verifier.Verified()
}

var errWrongBytes = errors.New("the bytes do not have the digest")

// download goes on from the end of the blob's partial file. That file stays unless it proves wrong.
func (d *downloader) download(ctx context.Context, from *repository, blob ocispec.Descriptor, f *file) error {
	path := d.layout.blobPath(blob.Digest)
	partial, err := os.OpenFile(d.layout.partialPath(path), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return cannotWrite(err)
	}
	defer partial.Close()
	verifier := blob.Digest.Verifier()
	d.count(f, 0)
	have, err := d.copy(ctx, verifier, partial, f)
	if err != nil {
		return err
	}
	if have < blob.Size {
		body, err := from.openBlob(ctx, blob.Digest, have, blob.Size)
		if err != nil {
			return err
		}
		defer body.Close()
		n, err := d.copy(ctx, io.MultiWriter(partial, verifier), io.LimitReader(body, blob.Size-have), f)
		d.received.Add(n)
		if _, onDisk := errors.AsType[*os.PathError](err); onDisk {
			return cannotWrite(err)
		} else if err != nil {
			return err
		}
		have += n
	}
	if have != blob.Size || !verifier.Verified() {
		return errors.Join(errWrongBytes, partial.Close(), os.Remove(partial.Name()))
	}
	return commit(partial, path)
}

// copy is io.Copy with progress, and ends with ctx.
func (d *downloader) copy(ctx context.Context, to io.Writer, from io.Reader, f *file) (int64, error) {
	counted := readerFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := from.Read(p)
		d.count(f, min(f.counted+int64(n), f.size))
		return n, err
	})
	return io.CopyBuffer(to, counted, make([]byte, min(f.size+1, copyBuffer)))
}

type readerFunc func(p []byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
