package compare

import (
	"context"
	"errors"
	"fmt"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// DiffRequest names the two releases of a Diff.
type DiffRequest struct {
	// Old is a location, or a version whose image list New carries. New is a location.
	Old, New string
	// NamesOnly skips the comparison of layers, for which the archives must be indexed.
	NamesOnly bool
}

// DiffResult is the answer of Diff.
type DiffResult struct {
	Diff api.Diff
	// LayersSkipped says why the layers were not compared although both releases have archives:
	// an archive is damaged or incomplete, or the cache cannot be written.
	LayersSkipped error
}

// Diff compares two releases. If either cannot be read, it returns an error and no partial answer.
func Diff(ctx context.Context, request DiffRequest, options Options) (DiffResult, error) {
	newSource, err := open(ctx, request.New, options)
	if err != nil {
		return DiffResult{}, err
	}
	defer newSource.close()
	to, err := newSource.images()
	if err != nil {
		return DiffResult{}, err
	}
	if isVersion(request.Old) {
		from, err := newSource.previousImages(ctx, request.Old)
		if err != nil {
			return DiffResult{}, err
		}
		if len(from.Names) == 0 {
			return DiffResult{}, fmt.Errorf("%s: its list for %s names no image; give that version's ISO or its whole list", newSource.name, request.Old)
		}
		return DiffResult{Diff: preload.Diff(from, to)}, nil
	}
	oldSource, err := open(ctx, request.Old, options)
	if err != nil {
		return DiffResult{}, err
	}
	defer oldSource.close()
	from, err := oldSource.images()
	if err != nil {
		return DiffResult{}, err
	}
	if oldSource.isRelease() && newSource.isRelease() && !request.NamesOnly {
		if from.Images, err = oldSource.nodeImages(ctx, options); err == nil {
			to.Images, err = newSource.nodeImages(ctx, options)
		}
		if err != nil && !leavesNamesComparable(err) {
			return DiffResult{}, err
		}
	}
	return DiffResult{Diff: preload.Diff(from, to), LayersSkipped: err}, nil
}

// leavesNamesComparable reports an error that was found in what was read, or in the cache. A
// failure to read is different: it says nothing about the release, and the next try may succeed.
func leavesNamesComparable(err error) bool {
	_, inArchive := errors.AsType[*repo.ArchiveError](err)
	return inArchive && !errors.Is(err, isotool.ErrRead) || errors.Is(err, preload.ErrIncompleteRelease)
}

// nodeImages returns the images, with their layers, that a node on the source's release holds.
func (s *source) nodeImages(ctx context.Context, options Options) ([]api.Image, error) {
	catalog, err := s.catalog(ctx, options)
	if err != nil {
		return nil, err
	}
	wanted, err := preload.WantedImages(s.release, catalog)
	if err != nil {
		return nil, err
	}
	if err := wanted.Err(); err != nil {
		return nil, err
	}
	return wanted.Images, nil
}

func (s *source) catalog(ctx context.Context, options Options) (api.Images, error) {
	if s.remote != nil {
		return s.remote.Images(ctx)
	}
	indexer := options.newIndexer()
	defer indexer.Close()
	catalog := indexer.Catalog(s.iso)
	if err := options.index(ctx, catalog); err != nil {
		return api.Images{}, err
	}
	return catalog.Images(), nil
}
