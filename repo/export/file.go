package export

import (
	"archive/tar"
	"context"
	"io"
	"path/filepath"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/diskspace"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// maxIndexesSize bounds how much of a file is decoded to recognise it. The indexes of a whole
// release take about 200 KB.
const maxIndexesSize = 64 << 20

var archiveFile = outfile.Kind{Name: "an archive that export wrote", Recognize: isExport}

// CheckFile returns the error with which WriteFile would refuse path. It also refuses the
// sources, which are the paths of the files that the export reads.
func CheckFile(path string, sources ...string) error { return archiveFile.Check(path, sources...) }

// WriteFile is Write to a file, which appears only once it is whole. It replaces an earlier export
// or an empty file, and refuses any other. It checks free space first, and clears what a killed
// export to the same path left.
func WriteFile(ctx context.Context, path string, catalog *repo.Catalog, names []string, opts Options) (Result, error) {
	var result Result
	err := archiveFile.Replace(path, func(file io.Writer) error {
		l, err := planLayout(ctx, catalog, names)
		if err != nil {
			return err
		}
		need := l.size
		if opts.Compression == Gzip || opts.Compression == Zstd {
			need = l.packedSize
		}
		if !outfile.IsStream(path) {
			if err := diskspace.Require(filepath.Dir(path), need); err != nil {
				return err
			}
		}
		result, err = l.write(ctx, file, opts)
		return err
	})
	if err != nil {
		return Result{}, err
	}
	return result, nil
}

// isExport tries each compression, since a file's name need not tell it.
func isExport(file *io.SectionReader) bool {
	fromStart := func() io.Reader { return io.NewSectionReader(file, 0, file.Size()) }
	if gunzipped, err := gzip.NewReader(fromStart()); err == nil {
		return startsAsLayout(gunzipped)
	}
	decoded, err := zstd.NewReader(fromStart(), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow))
	if err != nil {
		return false
	}
	defer decoded.Close()
	return startsAsLayout(decoded) || startsAsLayout(fromStart())
}

// startsAsLayout looks for the members with which writeMembers begins. Docker and containerd save
// the same files, but after the blobs.
func startsAsLayout(r io.Reader) bool {
	archive := tar.NewReader(io.LimitReader(r, maxIndexesSize))
	for _, name := range []string{dockerManifestFile, ocispec.ImageIndexFile, ocispec.ImageLayoutFile} {
		got, err := archive.Next()
		if want := fileHeader(name, 0); err != nil || got.Name != name || got.Mode != want.Mode || !got.ModTime.Equal(want.ModTime) {
			return false
		}
	}
	return true
}
