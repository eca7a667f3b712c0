//go:build linux

package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Where RKE2 and Rancher's system agent look for image archives.
const (
	RKE2ImagesDir  = "/var/lib/rancher/rke2/agent/images"
	AgentImagesDir = "/var/lib/rancher/agent/images"
)

const (
	// partSuffix is not one of the archive or list suffixes that RKE2 imports on sight.
	partSuffix = ".part"
	// stagedRecord names the files that we put in RKE2ImagesDir, one a line.
	stagedRecord = "/var/lib/rancher/rke2/agent/isotool-staged"
	// tailSize covers the checksum that ends a zstd or gzip file, which tells two builds apart.
	tailSize = 64
)

var stagingDirs = map[string]string{metadata.GroupRKE2: RKE2ImagesDir, metadata.GroupAgent: AgentImagesDir}

// stagedArchive is an archive and its list on their way to the node's disk.
type stagedArchive struct {
	api.Archive
	// hostDir is the directory as the node knows it; file and listFile are as we reach them.
	hostDir, file, listFile string
	// checkedFile is checkedRecord as we reach it.
	checkedFile string
	// list and tail are the repo's.
	list, tail []byte
	// have counts the archive's bytes that are already on the disk.
	have               int64
	placed, listPlaced bool
	// checked reports a placed archive that has not changed since a run decoded it.
	checked bool
}

func (r *run) planStaging(ctx context.Context) ([]*stagedArchive, error) {
	var staged []*stagedArchive
	for _, archive := range r.release.Archives {
		hostDir, ok := stagingDirs[archive.Group]
		if !ok || r.config.HostRoot == "" {
			continue
		}
		dir, err := r.hostPath(hostDir)
		if err != nil {
			return nil, err
		}
		a := &stagedArchive{
			Archive: archive, hostDir: hostDir,
			file: filepath.Join(dir, path.Base(archive.Path)), listFile: filepath.Join(dir, path.Base(archive.List)),
		}
		if filepath.Dir(a.file) != dir || filepath.Dir(a.listFile) != dir {
			return nil, fmt.Errorf("the repo names an archive %q with the list %q, which are no file names", archive.Path, archive.List)
		}
		if a.checkedFile, err = r.hostPath(checkedRecord); err != nil {
			return nil, err
		}
		if archive.Size == 0 {
			return nil, fmt.Errorf("%s is missing or empty in the repo; check the ISO with 'isotool verify'", archive.Path)
		}
		if a.list, err = r.readSmall(ctx, archive.List, 0); err != nil {
			return nil, err
		}
		if info, err := os.Stat(a.file); err == nil && info.Size() == a.Size {
			if a.tail, err = r.readSmall(ctx, archive.Path, max(archive.Size-tailSize, 0)); err != nil {
				return nil, err
			}
		}
		a.inspect()
		staged = append(staged, a)
	}
	return staged, nil
}

func (r *run) readSmall(ctx context.Context, name string, offset int64) ([]byte, error) {
	stream, err := r.repo.OpenFile(ctx, name, offset)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	return io.ReadAll(io.LimitReader(stream, metadata.MaxImageListSize))
}

// inspect finds out how far the archive has come.
func (a *stagedArchive) inspect() {
	a.have, a.placed = 0, false
	if a.tail != nil && endsAt(a.file, a.Size, a.tail) {
		a.have, a.placed = a.Size, true
	} else if info, err := os.Stat(a.file + partSuffix); err == nil && info.Size() <= a.Size {
		a.have = info.Size()
	}
	a.checked = a.placed && a.wasChecked()
	list, err := os.ReadFile(a.listFile)
	a.listPlaced = err == nil && bytes.Equal(list, a.list)
}

// endsAt reports a file of the given size that ends with tail.
func endsAt(name string, size int64, tail []byte) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	found := make([]byte, len(tail)+1)
	n, _ := file.ReadAt(found, size-int64(len(tail))) // a short read is the end that we look for
	return bytes.Equal(found[:n], tail)
}

// toPlace names the files that are not in place yet, as the node knows them.
func (a *stagedArchive) toPlace() []string {
	var names []string
	if !a.placed {
		names = append(names, path.Join(a.hostDir, filepath.Base(a.file)))
	}
	if !a.listPlaced {
		names = append(names, path.Join(a.hostDir, filepath.Base(a.listFile)))
	}
	return names
}

// lockStaging keeps two runs from writing one file, and records what this one is to place.
func (p *pass) lockStaging(ctx context.Context) (unlock func(), err error) {
	if len(p.staged) == 0 {
		return func() {}, nil
	}
	record, err := p.hostPath(stagedRecord)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(record), 0o755)
	}
	if err != nil {
		return nil, stagingError(err)
	}
	lock := flock.New(filepath.Dir(record), flock.SetFlag(os.O_RDONLY))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return nil, fmt.Errorf("%s: waiting for another preload on this node: %w", lock.Path(), err)
	}
	var names []string
	for _, archive := range p.staged {
		if archive.inspect(); archive.Group == metadata.GroupRKE2 {
			names = append(names, archive.toPlace()...)
		}
	}
	if err := addToRecord(record, names); err != nil {
		return nil, errors.Join(stagingError(err), lock.Close())
	}
	return func() { _ = lock.Close() }, nil
}

// placeArchives runs once the images are in, because RKE2 imports an archive the moment it
// appears, and takes a list as images to pull.
func (p *pass) placeArchives() error {
	for _, archive := range p.staged {
		if !archive.placed {
			if err := renameDurably(archive.file+partSuffix, archive.file); err != nil {
				return stagingError(err)
			}
		}
	}
	for _, archive := range p.staged {
		if !archive.listPlaced {
			if err := writeAtomically(archive.listFile, archive.list); err != nil {
				return stagingError(err)
			}
		}
	}
	return stagingError(noteChecked(p.staged))
}

func stagingError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("staging archives: %w; check that --host-root is writable and has room, then run it again", err)
}
