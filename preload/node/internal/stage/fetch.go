//go:build linux

package stage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/transfer"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	maxWindow = 128 << 20
	// syncStep is the least of an archive that arrives between two syncs.
	syncStep = 8 << 20
)

type fetcher struct {
	downloader *transfer.Downloader
	store      *store.Store
	decoder    *zstd.Decoder
	deep       bool
}

// newFetcher returns a fetcher whose decoder the caller closes.
func (s *Staging) newFetcher(into *store.Store) (*fetcher, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	return &fetcher{downloader: s.downloader, store: into, decoder: decoder, deep: s.deep}, err
}

// Download completes the archives on the node's disk, under names that RKE2 does not import.
func (s *Staging) Download(ctx context.Context) error {
	for _, a := range s.archives {
		if err := a.download(ctx, s.downloader); err != nil {
			return err
		}
	}
	return nil
}

// Decode reads each downloaded archive once, to verify it. layersFrom returns the
// layers that the node needs from an archive. They are written to containerd during the
// decoding, so that they are not downloaded twice.
//
// If an archive arrives damaged twice, Decode finishes the others and then returns a transfer.ErrCorrupt.
func (s *Staging) Decode(ctx context.Context, into *store.Store, layersFrom func(api.Archive) []ocispec.Descriptor) error {
	if len(s.archives) == 0 {
		return nil
	}
	f, err := s.newFetcher(into)
	if err != nil {
		return err
	}
	defer f.decoder.Close()
	var firstCorrupt error
	for _, a := range s.archives {
		layers := layersFrom(a.Archive)
		err := f.fetch(ctx, a, layers)
		if errors.Is(err, transfer.ErrCorrupt) {
			// The damage may have been in bytes that an earlier run left, so download it all once more.
			err = f.fetch(ctx, a, layers)
		}
		if transfer.IgnoreCorrupt(err) != nil {
			return err
		}
		if firstCorrupt == nil {
			firstCorrupt = err
		}
	}
	return firstCorrupt
}

func (f *fetcher) fetch(ctx context.Context, a *archive, layers []ocispec.Descriptor) error {
	if a.verified && len(layers) == 0 {
		return nil
	}
	if err := a.download(ctx, f.downloader); err != nil {
		return err
	}
	file := a.file
	if !a.placed {
		file += partSuffix
	}
	err := f.extract(ctx, file, layers)
	if err == nil && !a.placed {
		// The disk catches up while layers are still arriving, so that Place need not wait for it.
		return fileError(syncPath(file))
	}
	if errors.Is(err, transfer.ErrCorrupt) {
		a.bytesOnDisk, a.placed, a.verified = 0, false, false
		if err := os.RemoveAll(a.file + partSuffix); err != nil {
			return fileError(err)
		}
		return fmt.Errorf("%s %w", a.Path, err)
	}
	return err
}

// download appends the rest of an archive to its partial file.
func (a *archive) download(ctx context.Context, downloader *transfer.Downloader) error {
	if a.placed {
		return nil
	}
	name := a.file + partSuffix
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return fileError(err)
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return fileError(err)
	}
	defer file.Close()
	if err := file.Truncate(a.bytesOnDisk); err != nil || a.bytesOnDisk == a.Size {
		return fileError(err)
	}
	stream, err := downloader.OpenFile(ctx, a.Path, a.bytesOnDisk)
	if err != nil {
		return err
	}
	defer stream.Close()
	// A whole archive flushed at once would hold up containerd's syncs, and the link with them.
	var syncs errgroup.Group
	syncs.SetLimit(1)
	for left := a.Size - a.bytesOnDisk; left > 0; left -= syncStep {
		syncs.TryGo(file.Sync)
		if _, err := io.CopyN(file, stream, min(left, syncStep)); err != nil {
			_ = syncs.Wait() // The next run verifies whatever is on the disk.
			if _, onDisk := errors.AsType[*os.PathError](err); onDisk {
				return fileError(err)
			}
			return fmt.Errorf("copying %s: %w", a.Path, err)
		}
	}
	if err := syncs.Wait(); err != nil {
		return fileError(err)
	}
	a.bytesOnDisk = a.Size
	return fileError(file.Close())
}
