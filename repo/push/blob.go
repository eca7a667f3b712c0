package push

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// placement is a blob on its way into a repository.
type placement struct {
	at   name.Digest
	done chan struct{}
	err  error
}

func (p *placement) wait(ctx context.Context) error {
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// place puts a blob into a repository. The first repository to want it gets the upload, and
// the others wait for that and mount it from there.
func (p *pusher) place(ctx context.Context, from string, to name.Repository, blob ocispec.Descriptor) (err error) {
	own := &placement{at: to.Digest(blob.Digest.String()), done: make(chan struct{})}
	if other, taken := p.placements.LoadOrStore(own.at.String(), own); taken {
		return other.(*placement).wait(ctx)
	}
	defer func() {
		own.err = err
		close(own.done)
	}()
	source := &sourceBlob{ctx: ctx, pusher: p, repository: from, descriptor: blob}
	layer, err := partial.CompressedToLayer(source)
	if err != nil {
		return err
	}
	if other, taken := p.placements.LoadOrStore(blob.Digest, own); taken {
		first := other.(*placement)
		if err := first.wait(ctx); err != nil {
			return err
		}
		layer = &remote.MountableLayer{Layer: layer, Reference: first.at}
	}
	p.total.Add(blob.Size)
	err = p.withJob(ctx, func() error {
		return p.retry(ctx, func() error { return p.remote.Upload(ctx, to, layer) })
	})
	if failed := source.failed.Load(); err != nil && failed != nil {
		return sourceError{*failed}
	} else if err != nil {
		return stepError{fmt.Sprintf("sending a blob of %s (%d bytes)", humanize.IBytes(uint64(blob.Size)), blob.Size), err}
	}
	if source.opened.Load() {
		p.blobsUploaded.Add(1)
		p.bytesUploaded.Add(blob.Size)
	} else {
		p.blobsReused.Add(1)
		p.advance(blob.Size)
	}
	return nil
}

func (p *pusher) advance(n int64) {
	if done := p.done.Add(n); p.Progress != nil {
		p.Progress(done, p.total.Load())
	}
}

// sourceBlob is a blob of the catalog as go-containerregistry wants it.
type sourceBlob struct {
	ctx        context.Context
	pusher     *pusher
	repository string
	descriptor ocispec.Descriptor
	opened     atomic.Bool
	sent       atomic.Int64
	// failed is why the blob could not be read, which net/http would report as a failed request.
	failed atomic.Pointer[error]
}

func (b *sourceBlob) Digest() (v1.Hash, error) { return v1.NewHash(b.descriptor.Digest.String()) }
func (b *sourceBlob) Size() (int64, error)     { return b.descriptor.Size, nil }

func (b *sourceBlob) MediaType() (types.MediaType, error) {
	return types.MediaType(b.descriptor.MediaType), nil
}

// Compressed goes through a pipe, since net/http may close a body while it is being read. The blob
// is opened at the first read, since a body may be replaced before it is used.
func (b *sourceBlob) Compressed() (io.ReadCloser, error) {
	b.opened.Store(true)
	reader, writer := io.Pipe()
	return lazyPipe{reader, sync.OnceFunc(func() {
		go func() {
			err := b.copyTo(writer)
			if err != nil && !errors.Is(err, io.ErrClosedPipe) {
				b.failed.Store(&err)
			}
			writer.CloseWithError(err)
		}()
	})}, nil
}

func (b *sourceBlob) copyTo(w io.Writer) error {
	content, err := b.pusher.catalog.OpenBlob(b.ctx, b.repository, b.descriptor.Digest)
	if err != nil {
		return err
	}
	defer content.Close()
	content.SetContext(b.ctx)
	b.pusher.advance(-b.sent.Swap(0)) // a retry starts over
	_, err = content.CopyRange(progressWriter{w, b}, 0, content.Size)
	return err
}

type lazyPipe struct {
	*io.PipeReader
	start func()
}

func (p lazyPipe) Read(b []byte) (int, error) {
	p.start()
	return p.PipeReader.Read(b)
}

type progressWriter struct {
	to   io.Writer
	blob *sourceBlob
}

func (w progressWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	w.blob.sent.Add(int64(n))
	w.blob.pusher.advance(int64(n))
	return n, err
}
