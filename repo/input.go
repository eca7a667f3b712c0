package repo

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/gzip"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
)

// sampleSize is how much of each end of an archive goes into its cache key.
const sampleSize = 32 << 10

// input is where an archive's bytes come from.
type input interface {
	// identify returns a sample for the cache key, which starts with the archive's first bytes,
	// and a stamp that changes whenever any of the archive's bytes may have changed.
	identify(ctx context.Context) (sample []byte, stamp string, err error)
	stream(ctx context.Context) (io.ReadCloser, error)
	open(ctx context.Context) (isotool.File, error)
	// replaced reports whether the file has been replaced since it had this stamp.
	replaced(stamp string) bool
}

// fileInput is an archive in a source, or one that is a file of its own.
type fileInput struct {
	size     int64
	stamp    func() (string, error)
	openFile func(context.Context) (isotool.File, error)
	// byName is set for a directory source, whose files are opened by name each time. An ISO or an
	// extra stays open, and its reads notice a change.
	byName bool
}

func (f fileInput) replaced(stamp string) bool {
	if !f.byName {
		return false
	}
	now, err := f.stamp()
	return err == nil && now != stamp // If the stamp cannot be read, open reports why.
}

func (f fileInput) open(ctx context.Context) (isotool.File, error)    { return f.openFile(ctx) }
func (f fileInput) stream(ctx context.Context) (io.ReadCloser, error) { return f.openFile(ctx) }

func (f fileInput) identify(ctx context.Context) ([]byte, string, error) {
	file, err := f.openFile(ctx)
	if err != nil {
		return nil, "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() != f.size {
		return nil, "", fmt.Errorf("%w: %w: it had %d bytes and now has %d; put the original back, or restart to use the new one",
			isotool.ErrRead, isotool.ErrChanged, f.size, info.Size())
	}
	length := min(f.size, sampleSize)
	sample, err := io.ReadAll(io.MultiReader(io.NewSectionReader(file, 0, length), io.NewSectionReader(file, f.size-length, length)))
	if err != nil {
		return nil, "", err
	}
	stamp, err := f.stamp()
	return sample, stamp, err
}

// layoutInput is an OCI layout directory, read as the archive that it would make.
type layoutInput struct {
	dir   fs.FS
	size  int64
	stamp string
}

func newLayoutInput(dir string) (layoutInput, error) {
	layout := layoutInput{dir: os.DirFS(dir)}
	listing := sha256.New()
	err := fs.WalkDir(layout.dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			layout.size += info.Size()
			fmt.Fprintln(listing, name, info.Size(), info.ModTime().UnixNano())
		}
		return err
	})
	layout.stamp = fmt.Sprintf("%x", listing.Sum(nil))
	return layout, err
}

func (l layoutInput) identify(context.Context) ([]byte, string, error) {
	index, err := l.dir.Open(ocispec.ImageIndexFile)
	if err != nil {
		return nil, "", err
	}
	defer index.Close()
	sample, err := io.ReadAll(io.LimitReader(index, sampleSize))
	return sample, l.stamp, err
}

// stream wraps the tar in uncompressed gzip. The tar exists only in this stream, and the wrapper
// makes the indexer copy every blob into the cache instead of pointing into it.
func (l layoutInput) stream(context.Context) (io.ReadCloser, error) {
	reader, writer := io.Pipe()
	wrapper, err := gzip.NewWriterLevel(writer, gzip.NoCompression)
	if err != nil {
		return nil, err
	}
	go func() {
		archive := tar.NewWriter(wrapper)
		writer.CloseWithError(errors.Join(archive.AddFS(l.dir), archive.Close(), wrapper.Close()))
	}()
	return reader, nil
}

func (layoutInput) replaced(string) bool { return false }

func (layoutInput) open(context.Context) (isotool.File, error) {
	return nil, errors.New("an OCI layout has no archive file")
}
