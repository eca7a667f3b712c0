package repo

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/catalog"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/pack"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"
)

// ArchiveError says why an archive, or one image in it, cannot be served.
type ArchiveError struct {
	Path string
	Err  error
	// Temporary marks a fault of the source or the cache disk. Indexing is tried again.
	Temporary bool

	extra bool
}

func (e *ArchiveError) Error() string {
	switch {
	case errors.Is(e.Err, pack.ErrUnwritable):
		return fmt.Sprintf("%s: %v; make room there, or use another directory", e.Path, e.Err)
	case e.Temporary, errors.Is(e.Err, scan.ErrUnsupported):
		return fmt.Sprintf("%s: %v", e.Path, e.Err)
	case e.extra && errors.Is(e.Err, catalog.ErrNoNames):
		return fmt.Sprintf("%s: %v; save them under full names such as example.com/app:v1", e.Path, e.Err)
	case e.extra && (errors.Is(e.Err, scan.ErrFormat) || errors.Is(e.Err, catalog.ErrNoImages)):
		return fmt.Sprintf("%s: %v; give what `docker save`, `ctr images export`, crane or skopeo writes", e.Path, e.Err)
	case errors.Is(e.Err, fs.ErrNotExist):
		return fmt.Sprintf("%s is missing; get a new copy", e.Path)
	default:
		return fmt.Sprintf("%s is damaged: %v; get a new copy and compare its checksum", e.Path, e.Err)
	}
}

func (e *ArchiveError) Unwrap() error { return e.Err }
