//go:build linux

package node

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const maxWindow = 128 << 20

// fetchArchives downloads the archives that are to be staged and decodes each once. That
// checks its checksum, and yields RKE2's plain layers, which so travel only once.
func (p *pass) fetchArchives(ctx context.Context) error {
	if len(p.staged) == 0 {
		return nil
	}
	// In its low-memory mode the decoder moves the whole window for every megabyte it decodes.
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return err
	}
	defer decoder.Close()
	for _, archive := range p.staged {
		err := p.fetchArchive(ctx, archive, decoder)
		if errors.Is(err, ErrCorrupt) {
			// What was damaged may have been an earlier run's bytes.
			err = p.fetchArchive(ctx, archive, decoder)
		}
		if err := p.tolerate(err); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) fetchArchive(ctx context.Context, archive *stagedArchive, decoder *zstd.Decoder) error {
	layers := p.layersIn(archive)
	file := archive.file
	if archive.checked && len(layers) == 0 {
		return nil
	} else if !archive.placed {
		file += partSuffix
		if err := p.downloadArchive(ctx, archive, file); err != nil {
			return err
		}
	}
	err := p.readArchive(ctx, file, decoder, layers)
	if errors.Is(err, ErrCorrupt) {
		archive.have, archive.placed, archive.checked = 0, false, false
		if err := os.RemoveAll(archive.file + partSuffix); err != nil {
			return stagingError(err)
		}
		return fmt.Errorf("%s %w", archive.Path, err)
	}
	return err
}

// layersIn returns the layers that the node lacks of an archive's images, by their place in
// an OCI layout. An archive of another form has none there, and the repo then serves them.
func (p *pass) layersIn(archive *stagedArchive) map[string]ocispec.Descriptor {
	layers := map[string]ocispec.Descriptor{}
	for _, step := range p.plan.Steps {
		if !step.Original || step.Image.Archive != archive.Path && !slices.Contains(archive.Images, step.Image.Name) {
			continue
		}
		for _, layer := range step.Layers {
			if _, held := p.held.Blobs[layer.Digest]; !held {
				layers[path.Join(ocispec.ImageBlobsDir, strings.Replace(layer.Digest.String(), ":", "/", 1))] = layer
			}
		}
	}
	return layers
}

func (p *pass) downloadArchive(ctx context.Context, archive *stagedArchive, name string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return stagingError(err)
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return stagingError(err)
	}
	defer file.Close()
	if err := file.Truncate(archive.have); err != nil || archive.have == archive.Size {
		return stagingError(err)
	}
	stream, err := p.download(ctx, func(offset int64) (io.ReadCloser, error) { return p.repo.OpenFile(ctx, archive.Path, offset) })(archive.have)
	if err != nil {
		return err
	}
	defer stream.Close()
	if _, err := io.CopyN(file, stream, archive.Size-archive.have); err != nil {
		return fmt.Errorf("copying %s: %w", archive.Path, err)
	}
	return stagingError(file.Close())
}

// readArchive decodes a file to its end and stores the wanted layers on the way.
func (p *pass) readArchive(ctx context.Context, name string, decoder *zstd.Decoder, layers map[string]ocispec.Descriptor) error {
	file, err := os.Open(name)
	if err != nil {
		return stagingError(err)
	}
	defer file.Close()
	decoded, err := decode(bufio.NewReaderSize(file, chunkSize), decoder)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	stream := localRead{Reader: corruptOnError{decoded}, ctx: ctx, progress: p.Progress}
	members := tar.NewReader(stream)
	for first := true; ; first = false {
		header, err := members.Next()
		if errors.Is(err, io.EOF) && first {
			// A power cut can leave zeros, which read as an empty tar with no checksum to fail.
			return fmt.Errorf("%w: it holds no file", ErrCorrupt)
		} else if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, stream)
			return err
		} else if errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, ErrCorrupt) {
			return fmt.Errorf("%w: %w", ErrCorrupt, err)
		} else if err != nil {
			return err
		}
		if layer, ok := layers[path.Clean(header.Name)]; ok && header.Size == layer.Size {
			err := p.store(ctx, layer, nil, func(offset int64) (io.ReadCloser, error) {
				_, err := io.CopyN(io.Discard, members, offset)
				return io.NopCloser(members), err
			})
			if err != nil {
				return err
			}
		}
	}
}

func decode(file *bufio.Reader, decoder *zstd.Decoder) (io.Reader, error) {
	start, _ := file.Peek(zstd.HeaderMaxSize)
	switch {
	case new(zstd.Header).Decode(start) == nil:
		return decoder, decoder.Reset(file)
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b}):
		return gzip.NewReader(file)
	}
	return file, nil
}

// corruptOnError marks a decoder's errors, to tell them from containerd's further up.
type corruptOnError struct{ io.Reader }

func (r corruptOnError) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return n, err
}

func writeAtomically(name string, data []byte) error {
	if err := os.WriteFile(name+partSuffix, data, 0o644); err != nil {
		return err
	}
	return renameDurably(name+partSuffix, name)
}

// renameDurably survives the power cut or reboot that an upgrade is apt to bring.
func renameDurably(from, to string) error {
	if err := syncPath(from); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncPath(filepath.Dir(to))
}

func syncPath(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
