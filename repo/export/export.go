// Package export writes images of a catalog as one archive that containerd, Docker, skopeo and
// RKE2 all load: an OCI layout with Docker's manifest.json beside it.
package export

import (
	"archive/tar"
	"bufio"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// Compression is applied to the archive as a whole.
type Compression string

// The compressions of an archive.
const (
	None Compression = "none"
	Gzip Compression = "gzip"
	Zstd Compression = "zstd"
)

const (
	// zstdWindow stays below the 32 MiB that RKE2 decodes.
	zstdWindow  = 8 << 20
	writeBuffer = 1 << 20
)

// CompressionFor returns the compression that a file's name promises.
func CompressionFor(name string) Compression {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".zst", ".tzst":
		return Zstd
	case ".gz", ".tgz":
		return Gzip
	}
	return None
}

// Options configures an export. The zero value writes a plain tar.
type Options struct {
	Compression Compression
	// Progress, if not nil, is told the bytes written so far and in all, before compression.
	Progress func(done, total int64)
}

// Result describes a finished archive.
type Result struct {
	Images      []string    `json:"images"`
	Compression Compression `json:"compression"`
	Bytes       int64       `json:"bytes"`
}

// Write streams the images with these full names to w. Every blob is checked against its digest, and
// the same images always give the same tar.
func Write(ctx context.Context, w io.Writer, catalog *repo.Catalog, names []string, opts Options) (Result, error) {
	l, err := planLayout(ctx, catalog, names)
	if err != nil {
		return Result{}, err
	}
	return l.write(ctx, w, opts)
}

func (l *layout) write(ctx context.Context, w io.Writer, opts Options) (Result, error) {
	result := Result{Images: l.names, Compression: opts.Compression}
	buffered := bufio.NewWriterSize(writerFunc(func(p []byte) (int, error) {
		n, err := w.Write(p)
		result.Bytes += int64(n)
		return n, err
	}), writeBuffer)
	compressor, err := compress(buffered, opts.Compression)
	if err != nil {
		return Result{}, err
	}
	var done int64
	archive := tar.NewWriter(writerFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if done += int64(len(p)); opts.Progress != nil {
			opts.Progress(min(done, l.size), l.size)
		}
		return compressor.Write(p)
	}))
	// On failure nothing is closed or flushed, so that a reader sees an archive that is cut short.
	for _, step := range []func() error{func() error { return l.writeMembers(ctx, archive) }, archive.Close, compressor.Close, buffered.Flush} {
		if err := step(); err != nil {
			return Result{}, err
		}
	}
	return result, nil
}

func compress(w io.Writer, compression Compression) (io.WriteCloser, error) {
	switch compression {
	case None, "":
		return writerFunc(w.Write), nil
	case Gzip:
		return gzip.NewWriter(w), nil
	case Zstd:
		return zstd.NewWriter(w, zstd.WithWindowSize(zstdWindow))
	}
	return nil, fmt.Errorf("unknown compression %q", compression)
}

type writerFunc func(p []byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
func (writerFunc) Close() error                  { return nil }
