package input

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/localfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
)

// layoutInput is an OCI layout directory, read as the archive that it would make.
type layoutInput struct {
	dir   fs.FS
	stamp string
}

// withoutHidden lists no hidden files. Pull and rsync keep the files that they are writing in those.
type withoutHidden struct{ fs.FS }

func (w withoutHidden) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(w.FS, name)
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return strings.HasPrefix(entry.Name(), ".") }), err
}

func (w withoutHidden) ReadLink(name string) (string, error)   { return fs.ReadLink(w.FS, name) }
func (w withoutHidden) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(w.FS, name) }

// Layout returns the OCI layout in dir as an archive, the size of its files, and the latest
// [localfile.ChangeTime] among them.
func Layout(dir string) (archive Archive, size, changed int64, err error) {
	layout := layoutInput{dir: withoutHidden{os.DirFS(dir)}}
	listing := sha256.New()
	err = fs.WalkDir(layout.dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
			changed = max(changed, localfile.ChangeTime(filepath.Join(dir, name)))
			fmt.Fprintln(listing, name, info.Size(), info.ModTime().UnixNano())
		}
		return err
	})
	layout.stamp = fmt.Sprintf("%x", listing.Sum(nil))
	return layout, size, changed, err
}

func (l layoutInput) Identify(context.Context) ([]byte, string, error) {
	index, err := l.dir.Open(ocispec.ImageIndexFile)
	if err != nil {
		return nil, "", err
	}
	defer index.Close()
	sample, err := io.ReadAll(io.LimitReader(index, sampleSize))
	return sample, l.stamp, err
}

// Stream wraps the tar in uncompressed gzip. The tar exists only in this stream, and the wrapper
// makes the indexer copy every blob into the cache instead of pointing into it.
func (l layoutInput) Stream(context.Context) (io.ReadCloser, error) {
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

func (layoutInput) Replaced(string) bool { return false }

// Check has nothing to look at, because the cache holds every blob of a layout.
func (layoutInput) Check() error { return nil }

func (layoutInput) Open(context.Context) (isotool.File, error) {
	return nil, errors.New("an OCI layout has no archive file")
}
