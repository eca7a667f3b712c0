//go:build linux

package stage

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
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/transfer"
)

const readBufferSize = 1 << 20

// extract decodes an archive to its end, which verifies its checksum, and writes the given
// layers to containerd on the way. It finds them by their paths in an OCI layout. An archive
// of another form has no such paths, and the loader then downloads those layers from the repo.
func (f *fetcher) extract(ctx context.Context, name string, wanted []ocispec.Descriptor) error {
	layers := map[string]ocispec.Descriptor{}
	for _, layer := range wanted {
		layers[path.Join(ocispec.ImageBlobsDir, strings.Replace(layer.Digest.String(), ":", "/", 1))] = layer
	}
	file, err := os.Open(name)
	if err != nil {
		return fileError(err)
	}
	defer file.Close()
	decoded, err := decompress(bufio.NewReaderSize(file, readBufferSize), f.decoder)
	if err != nil {
		return fmt.Errorf("%w: %w", transfer.ErrCorrupt, err)
	}
	stream := watchedReader{Reader: corruptOnError{decoded}, ctx: ctx, meter: f.downloader.Meter}
	members := tar.NewReader(stream)
	for first := true; ; first = false {
		header, err := members.Next()
		if errors.Is(err, io.EOF) && first {
			// A power cut can leave zeros, which read as an empty tar with no checksum to fail.
			return fmt.Errorf("%w: it holds no file", transfer.ErrCorrupt)
		} else if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, stream)
			return err
		} else if errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, transfer.ErrCorrupt) {
			return fmt.Errorf("%w: %w", transfer.ErrCorrupt, err)
		} else if err != nil {
			return err
		}
		if layer, ok := layers[path.Clean(header.Name)]; ok && header.Size == layer.Size {
			err := f.store.WriteBlob(ctx, layer, nil, func(offset int64) (io.ReadCloser, error) {
				_, err := io.CopyN(io.Discard, members, offset)
				return io.NopCloser(members), err
			})
			if err != nil {
				return err
			}
		} else if f.deep && header.Typeflag == tar.TypeReg {
			if err := checkBlob(header.Name, members); err != nil {
				return err
			}
		}
	}
}

// checkBlob hashes a member that is named after its digest, as those of an OCI layout are. That
// finds damage in an archive whose compression has no checksum.
func checkBlob(name string, content io.Reader) error {
	blob := digest.NewDigestFromEncoded(digest.Algorithm(path.Base(path.Dir(name))), path.Base(name))
	if isBlob := blob.Validate() == nil; !isBlob {
		return nil
	}
	verifier := blob.Verifier()
	if _, err := io.Copy(verifier, content); err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if !verifier.Verified() {
		return fmt.Errorf("%w: %s does not match its digest", transfer.ErrCorrupt, name)
	}
	return nil
}

func decompress(file *bufio.Reader, decoder *zstd.Decoder) (io.Reader, error) {
	start, _ := file.Peek(zstd.HeaderMaxSize)
	switch {
	case new(zstd.Header).Decode(start) == nil:
		return decoder, decoder.Reset(file)
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b}):
		return gzip.NewReader(file)
	}
	return file, nil
}

// corruptOnError wraps a decoder's errors in ErrCorrupt, so that they differ from containerd's.
type corruptOnError struct{ io.Reader }

func (r corruptOnError) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", transfer.ErrCorrupt, err)
	}
	return n, err
}

// watchedReader stops when its context ends, and reports each read to the stall watchdog.
type watchedReader struct {
	io.Reader
	ctx   context.Context
	meter *transfer.Meter
}

func (r watchedReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	r.meter.NoteActivity()
	return r.Reader.Read(p)
}
