//go:build linux

package stage

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"

	continuityfs "github.com/containerd/continuity/fs"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/transfer"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

const (
	// tailSize covers the checksum that ends a zstd or gzip file, which tells two builds apart.
	tailSize = 64
	// maxListSize bounds an archive's image list. Real ones have a few KB.
	maxListSize = 16 << 20
)

// archive is one archive and its image list, and how much of them is on the node's disk.
type archive struct {
	api.Archive
	// nodeDir is the directory as the node sees it. file and listFile are under the host root.
	nodeDir, file, listFile string
	// list is the repo's image list, and tail the end of the repo's archive.
	list, tail []byte

	bytesOnDisk        int64
	placed, listPlaced bool
	// verified reports a placed archive that has not changed since a run decoded it.
	verified bool
	// damaged reports a file that has the right size and tail, and failed a deep check.
	damaged bool
	// strayPart reports a partial copy beside a placed archive.
	strayPart bool
}

func newArchive(ctx context.Context, listed api.Archive, hostRoot, nodeDir string, downloader *transfer.Downloader) (*archive, error) {
	dir, err := continuityfs.RootPath(hostRoot, nodeDir)
	if err != nil {
		return nil, err
	}
	a := &archive{
		Archive: listed, nodeDir: nodeDir,
		file: filepath.Join(dir, path.Base(listed.Path)), listFile: filepath.Join(dir, path.Base(listed.List)),
	}
	if filepath.Dir(a.file) != dir || filepath.Dir(a.listFile) != dir {
		return nil, fmt.Errorf("the repo names an archive %q with the list %q, and one of them is not a file name", a.Path, a.List)
	}
	if a.Size == 0 {
		return nil, fmt.Errorf("%w: %s is missing or empty in the repo", preload.ErrIncompleteRelease, a.Path)
	}
	if a.list, err = downloader.ReadForPlanning(ctx, a.List, 0, maxListSize); err != nil {
		return nil, err
	}
	// The tail is needed even if the node has no such file yet, since another run may place one.
	if a.tail, err = downloader.ReadForPlanning(ctx, a.Path, max(a.Size-tailSize, 0), tailSize); err != nil {
		return nil, err
	}
	return a, nil
}

// inspect finds out how much of the archive and its list is on the disk.
func (a *archive) inspect(verifiedRecord string) {
	a.bytesOnDisk, a.placed = 0, false
	part, partErr := os.Stat(a.file + partSuffix)
	if !a.damaged && hasSizeAndTail(a.file, a.Size, a.tail) {
		a.bytesOnDisk, a.placed = a.Size, true
	} else if partErr == nil && part.Size() <= a.Size {
		a.bytesOnDisk = part.Size()
	}
	a.strayPart = a.placed && partErr == nil
	a.verified = a.placed && wasVerified(verifiedRecord, a)
	list, err := os.ReadFile(a.listFile)
	a.listPlaced = err == nil && bytes.Equal(list, a.list)
}

func hasSizeAndTail(name string, size int64, tail []byte) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	// One byte more is asked for, so a file of the right size gives a short read.
	found := make([]byte, len(tail)+1)
	n, _ := file.ReadAt(found, size-int64(len(tail)))
	return bytes.Equal(found[:n], tail)
}

// stagedFile is an archive or a list. nodePath is as the node sees it, and path is under the host root.
type stagedFile struct {
	nodePath, path string
	placed         bool
}

func (a *archive) files() []stagedFile {
	return []stagedFile{
		{path.Join(a.nodeDir, filepath.Base(a.file)), a.file, a.placed},
		{path.Join(a.nodeDir, filepath.Base(a.listFile)), a.listFile, a.listPlaced},
	}
}

func (a *archive) filesToPlace() []string {
	var names []string
	for _, f := range a.files() {
		if !f.placed {
			names = append(names, f.nodePath)
		}
	}
	return names
}
