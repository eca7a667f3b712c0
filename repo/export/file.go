package export

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/diskspace"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// partialMark gives an unfinished archive a name that RKE2 does not import, so that its
// images folder is a safe destination.
const partialMark = ".partial-"

// WriteFile is Write to a file, which appears or is replaced only once it is whole. It checks
// free space first, and clears what a killed export to the same path left.
func WriteFile(ctx context.Context, path string, catalog *repo.Catalog, names []string, opts Options) (Result, error) {
	file, err := createPartial(path)
	if err != nil {
		return Result{}, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	l, err := planLayout(ctx, catalog, names)
	if err != nil {
		return Result{}, err
	}
	need := l.size
	if opts.Compression == Gzip || opts.Compression == Zstd {
		need = l.packedSize
	}
	if err := diskspace.Require(filepath.Dir(path), need); err != nil {
		return Result{}, err
	}
	result, err := l.write(ctx, file, opts)
	if err == nil {
		err = errors.Join(file.Sync(), file.Close())
	}
	if err != nil {
		return Result{}, err
	}
	return result, os.Rename(file.Name(), path)
}

// createPartial gives each export a file of its own, so that two exports to one path never mix
// their bytes. The name is recognisable, unlike those of containerd's atomicfile, so that the
// gigabytes that a killed export leaves can be found and removed.
func createPartial(path string) (*os.File, error) {
	dir, prefix := filepath.Dir(path), filepath.Base(path)+partialMark
	neighbours, _ := os.ReadDir(dir) // If the directory is unusable, creating the file reports it.
	for _, neighbour := range neighbours {
		if id, ours := strings.CutPrefix(neighbour.Name(), prefix); ours && len(id) == 16 {
			_ = os.Remove(filepath.Join(dir, neighbour.Name()))
		}
	}
	file, err := os.OpenFile(fmt.Sprintf("%s%s%016x", path, partialMark, rand.Uint64()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return nil, fmt.Errorf("%s: cannot write there: %w; check its directory", path, errors.Unwrap(err))
	}
	return file, nil
}
