package repo

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/blobread"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/catalog"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/pack"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/internal/scan"
)

// ErrCutShort marks an archive that ends in the middle, as one does whose copy has not finished.
var ErrCutShort = scan.ErrCutShort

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

// alteredFault names the ISO too, since that is the file to replace.
func (a *archive) alteredFault(altered *blobread.AlteredError) error {
	fault := &ArchiveError{Path: a.Path, Err: altered}
	if a.source == "" {
		return fault
	}
	return fmt.Errorf("%s: %w", a.source, fault)
}

// damage describes one of the archive's altered blobs, or is empty. The caller holds the indexer's lock.
func (a *archive) damage() string {
	if len(a.altered) == 0 {
		return ""
	}
	return a.alteredFault(a.altered[slices.Min(slices.Collect(maps.Keys(a.altered)))]).Error()
}
