package repo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/blobread"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/catalog"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/pack"
)

// Blob is an open layer, config or manifest. It is for one goroutine, which must close it. Its
// bytes are checked as they are read: damage in the archive or the cache makes a read fail.
type Blob struct {
	Digest digest.Digest
	Size   int64
	// MediaType is set for manifests and indexes only.
	MediaType string

	content content
	cursor  *io.SectionReader
}

type content interface {
	io.ReaderAt
	io.Closer
	CopyRange(w io.Writer, off, n int64) (int64, error)
}

func (b *Blob) Read(p []byte) (int, error) { return b.cursor.Read(p) }

// Seek implements io.Seeker. It only sets the position, and reads nothing.
func (b *Blob) Seek(offset int64, whence int) (int64, error) { return b.cursor.Seek(offset, whence) }

// CopyRange writes exactly n bytes from offset off to w, with sendfile where it can.
func (b *Blob) CopyRange(w io.Writer, off, n int64) (int64, error) {
	if off < 0 || n < 0 || n > b.Size-off {
		return 0, fmt.Errorf("range %d-%d is outside blob %s (%d bytes)", off, off+n-1, b.Digest, b.Size)
	}
	return b.content.CopyRange(w, off, n)
}

// SetContext ties the blob's reads to ctx. A plain layer is decoded as it is read, and queues
// for memory while many others are; that wait ends with ctx.
func (b *Blob) SetContext(ctx context.Context) {
	if layer, decoded := b.content.(*blobread.DecodedLayer); decoded {
		layer.SetContext(ctx)
	}
}

// Close releases the blob's files.
func (b *Blob) Close() error { return b.content.Close() }

// OpenBlob opens a blob or manifest of a repository, given by its full name. The context
// bounds the wait for the index; for the reading, see Blob.SetContext. The errors are ErrUnknown,
// ErrIndexing, *ArchiveError and isotool.ErrRead.
func (c *Catalog) OpenBlob(ctx context.Context, repository string, wanted digest.Digest) (*Blob, error) {
	for {
		from, indexed, err := c.findBlob(ctx, repository, wanted)
		if err != nil {
			return nil, err
		}
		blob, err := from.openBlob(context.WithoutCancel(ctx), indexed, indexed.Blobs[wanted])
		if !errors.Is(err, pack.ErrDamaged) && !errors.Is(err, pack.ErrStale) {
			return blob, err
		}
		from.discard(indexed, err)
	}
}

// OpenManifest opens what a registry answers for a tag or digest of a repository, given by its
// full name. With originalLayers, a tag leads to the manifest that lists the layers as the archive
// holds them. The errors are those of OpenBlob.
func (c *Catalog) OpenManifest(ctx context.Context, repository, reference string, originalLayers bool) (*Blob, error) {
	wanted := digest.Digest(reference)
	if !strings.Contains(reference, ":") {
		found, err := c.find(ctx, repository+":"+reference)
		if err != nil {
			return nil, err
		}
		wanted = found.tagged(originalLayers)
	}
	manifest, err := c.OpenBlob(ctx, repository, wanted)
	if err == nil && manifest.MediaType == "" {
		return nil, errors.Join(fmt.Errorf("%s is not a manifest: %w", wanted, ErrUnknown), manifest.Close())
	}
	return manifest, err
}

func (c *Catalog) findBlob(ctx context.Context, repository string, wanted digest.Digest) (from *archive, indexed *pack.Pack, err error) {
	c.lookUp(ctx, func() (waitFor []*archive) {
		err = fmt.Errorf("%s@%s: %w", repository, wanted, ErrUnknown)
		for _, a := range c.archives {
			holds := a.names.Load().tags[repository] != nil
			switch {
			case !a.settled() && (holds || a.Group == GroupExtra):
				waitFor = append(waitFor, a)
			case !holds:
			case a.failure != nil:
				err = a.failure
			default:
				if _, found := a.pack.Blobs[wanted]; found {
					from, indexed, err = a, a.pack, nil
					return nil
				}
			}
		}
		if len(waitFor) > 0 {
			err = waitFor[0].stillIndexing()
		}
		return waitFor
	})
	return from, indexed, err
}

func (a *archive) openBlob(ctx context.Context, indexed *pack.Pack, entry catalog.Entry) (*Blob, error) {
	if a.input.Replaced(indexed.Origin.Stamp) {
		return nil, pack.ErrStale
	}
	stored := entry.Blob
	if entry.DecodedFrom != "" {
		stored = indexed.Blobs[entry.DecodedFrom].Blob
	}
	spans, err := blobread.OpenSpans(ctx, a.input, indexed, stored)
	if err != nil {
		return nil, err
	}
	spans.OnError = func(err error) error { return a.readFailed(indexed, err) }
	if err := a.recheck(spans, stored.Digest); err != nil {
		return nil, errors.Join(err, spans.Close())
	}
	blob := &Blob{Digest: entry.Digest, Size: entry.Size, MediaType: entry.MediaType, content: spans}
	if entry.DecodedFrom != "" {
		blob.content = a.indexer.decoders.Decode(a.indexer.ctx, spans, stored)
	}
	blob.cursor = io.NewSectionReader(blob.content, 0, blob.Size)
	return blob, nil
}

// readFailed acts on the damage that a read has met, and returns the error for the reader.
func (a *archive) readFailed(indexed *pack.Pack, err error) error {
	if errors.Is(err, pack.ErrDamaged) {
		a.discard(indexed, err)
	}
	altered, found := errors.AsType[*blobread.AlteredError](err)
	if !found {
		return err
	}
	x := a.indexer
	x.update(func() {
		if a.pack != indexed || a.altered[altered.Blob] != nil || a.ctx.Err() != nil {
			return
		}
		if a.altered == nil {
			a.altered = map[digest.Digest]*blobread.AlteredError{}
		}
		a.altered[altered.Blob] = altered
		x.damage.InSources++
		x.log.Error("a layer cannot be served", "error", a.alteredFault(altered))
		a.workers.Go(func() { a.awaitRepair(indexed, altered) })
	})
	return a.alteredFault(altered)
}

// recheck fails if a blob was found altered and still is, so that it is refused with the cause and
// not cut short again. The archive is not indexed anew, since that would lose its other images too.
func (a *archive) recheck(spans *blobread.Spans, blob digest.Digest) error {
	altered := a.alteredBlob(blob)
	if altered == nil {
		return nil
	}
	if _, err := spans.ReadAt(make([]byte, 1), altered.Offset); err != nil {
		return err
	}
	a.indexer.update(func() { delete(a.altered, blob) })
	a.indexer.log.Info("a damaged layer reads correctly again", "archive", a.Path, "layer", blob)
	return nil
}

// awaitRepair opens an altered blob from time to time, so that a repair shows even if no client asks.
func (a *archive) awaitRepair(indexed *pack.Pack, altered *blobread.AlteredError) {
	for retry := newBackOff(); ; {
		ctx, cancel := context.WithTimeout(a.ctx, retry.NextBackOff())
		err := a.indexer.await(ctx, func() bool { return a.altered[altered.Blob] != altered })
		cancel()
		if err == nil || a.ctx.Err() != nil {
			return
		}
		if blob, err := a.openBlob(a.ctx, indexed, indexed.Blobs[altered.Blob]); err == nil {
			_ = blob.Close() // It was only read.
		}
	}
}

func (a *archive) alteredBlob(blob digest.Digest) *blobread.AlteredError {
	a.indexer.mu.Lock()
	defer a.indexer.mu.Unlock()
	return a.altered[blob]
}
