package input

import (
	"context"
	"fmt"
	"io"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/localfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
)

// fileInput is an archive in a source, or one that is a file of its own.
type fileInput struct {
	size     int64
	stamp    func() (string, error)
	openFile func(context.Context) (isotool.File, error)
	check    func() error
	// byName is set for a directory source, whose files are opened by name each time. An ISO or an
	// extra stays open, and its reads notice a change.
	byName bool
}

// InSource returns the archive at path in a release's source.
func InSource(source *isotool.Source, path string, size int64) Archive {
	return fileInput{
		size:     size,
		byName:   source.IsDir(),
		stamp:    func() (string, error) { return source.Stamp(path) },
		openFile: func(ctx context.Context) (isotool.File, error) { return source.OpenFile(ctx, path) },
		check: func() (err error) {
			if source.IsDir() {
				_, err = source.Stamp(path)
			}
			return err
		},
	}
}

// Standalone returns the archive that is a file of its own. The file stays the caller's to close.
func Standalone(file *localfile.File) Archive {
	return fileInput{
		size:     file.Size(),
		stamp:    func() (string, error) { return file.Stamp(), nil },
		openFile: func(context.Context) (isotool.File, error) { return file.Open() },
		check:    file.Check,
	}
}

func (f fileInput) Replaced(stamp string) bool {
	if !f.byName {
		return false
	}
	now, err := f.stamp()
	return err == nil && now != stamp // If the stamp cannot be read, open reports why.
}

func (f fileInput) Check() error                                      { return f.check() }
func (f fileInput) Open(ctx context.Context) (isotool.File, error)    { return f.openFile(ctx) }
func (f fileInput) Stream(ctx context.Context) (io.ReadCloser, error) { return f.openFile(ctx) }

func (f fileInput) Identify(ctx context.Context) ([]byte, string, error) {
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
