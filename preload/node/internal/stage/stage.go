//go:build linux

// Package stage puts the RKE2 and agent archives, with their image lists, where RKE2 and
// Rancher's system agent look for them on a node. It can also check them, and remove them again.
package stage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	continuityfs "github.com/containerd/continuity/fs"
	"github.com/gofrs/flock"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/transfer"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Where RKE2 and Rancher's system agent look for image archives.
const (
	RKE2ImagesDir  = "/var/lib/rancher/rke2/agent/images"
	AgentImagesDir = "/var/lib/rancher/agent/images"
)

const lockPollInterval = 100 * time.Millisecond

var dirByGroup = map[string]string{metadata.GroupRKE2: RKE2ImagesDir, metadata.GroupAgent: AgentImagesDir}

// Staging is the work of staging one release's archives. Call Lock, Download, Decode and Place in that order.
type Staging struct {
	archives   []*archive
	downloader *transfer.Downloader
	release    string
	// These are the record files, resolved under the host root.
	placedRecord, verifiedRecord, createdRecord string
	// unclaimed reports that the record of created files has yet to name the release.
	unclaimed bool
	// deep makes the decoding of an archive hash its blobs too.
	deep bool
}

// Plan compares the release's archives with those under hostRoot. It writes nothing.
// With an empty hostRoot there is nothing to stage.
func Plan(ctx context.Context, hostRoot string, release api.Release, downloader *transfer.Downloader) (*Staging, error) {
	s := &Staging{downloader: downloader, release: release.Version()}
	if hostRoot == "" {
		return s, nil
	}
	var err error
	if s.placedRecord, err = continuityfs.RootPath(hostRoot, placedRecordPath); err != nil {
		return nil, err
	}
	if s.verifiedRecord, err = continuityfs.RootPath(hostRoot, verifiedRecordPath); err != nil {
		return nil, err
	}
	if s.createdRecord, err = continuityfs.RootPath(hostRoot, createdRecordPath); err != nil {
		return nil, err
	}
	created, err := readCreated(s.createdRecord)
	if err != nil {
		return nil, err
	}
	for _, listed := range release.Archives {
		if nodeDir, ok := dirByGroup[listed.Group]; ok {
			a, err := newArchive(ctx, listed, hostRoot, nodeDir, downloader)
			if err != nil {
				return nil, err
			}
			a.inspect(s.verifiedRecord)
			s.archives = append(s.archives, a)
		}
	}
	s.unclaimed = s.claim(created)
	return s, nil
}

// Download is the part of one archive that is not on the node's disk yet.
type Download struct {
	// NodeDir is the target directory as the node sees it, and Dir is its path under the host root.
	NodeDir, Dir string
	Bytes        int64
}

// Downloads has one entry for each archive.
func (s *Staging) Downloads() []Download {
	var downloads []Download
	for _, a := range s.archives {
		downloads = append(downloads, Download{NodeDir: a.nodeDir, Dir: filepath.Dir(a.file), Bytes: a.Size - a.bytesOnDisk})
	}
	return downloads
}

// BytesToFetch is the sum of Downloads.
func (s *Staging) BytesToFetch() (size int64) {
	for _, download := range s.Downloads() {
		size += download.Bytes
	}
	return size
}

// FilesToPlace names the files that are not in place yet, as the node sees them.
func (s *Staging) FilesToPlace() []string {
	names := []string{}
	for _, a := range s.archives {
		names = append(names, a.filesToPlace()...)
	}
	return names
}

// HasWork reports whether any archive or list is missing, has not been verified or recorded, or is there twice.
func (s *Staging) HasWork() bool {
	return s.unclaimed || slices.ContainsFunc(s.archives, func(a *archive) bool { return !a.verified || !a.listPlaced || a.strayPart })
}

// Lock keeps two runs from writing the same file. It then looks at the files again, since
// another run may have changed them, and records those that this run will place.
func (s *Staging) Lock(ctx context.Context) (unlock func(), err error) {
	if len(s.archives) == 0 {
		return func() {}, nil
	}
	dir := filepath.Dir(s.placedRecord)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fileError(err)
	}
	if unlock, err = lockDir(ctx, dir); err != nil {
		return nil, err
	}
	var names []string
	for _, a := range s.archives {
		if a.inspect(s.verifiedRecord); a.Group == metadata.GroupRKE2 {
			names = append(names, a.filesToPlace()...)
		}
	}
	if err := errors.Join(fileError(recordPlaced(s.placedRecord, names)), s.recordCreated()); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

func lockDir(ctx context.Context, dir string) (unlock func(), err error) {
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	if _, err := lock.TryLockContext(ctx, lockPollInterval); err != nil {
		return nil, fmt.Errorf("%s: waiting for another preload on this node: %w", dir, err)
	}
	return func() { _ = lock.Close() }, nil
}

// Place gives the fetched files their final names. Call it only once the images are loaded:
// RKE2 imports an archive as soon as it appears, and pulls the images that a list names.
func (s *Staging) Place() error {
	if len(s.archives) == 0 {
		return nil
	}
	for _, a := range s.archives {
		var err error
		if !a.placed {
			err = renameDurably(a.file+partSuffix, a.file)
		} else if a.strayPart {
			err = os.Remove(a.file + partSuffix)
		}
		if err != nil {
			return fileError(err)
		}
	}
	for _, a := range s.archives {
		if !a.listPlaced {
			if err := writeAtomically(a.listFile, a.list); err != nil {
				return fileError(err)
			}
		}
	}
	return fileError(recordVerified(s.verifiedRecord, s.archives))
}

// fileError adds advice to an error from the node's file system.
func fileError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("staging archives: %w; check that the host root is writable and has room, then run it again", err)
}
