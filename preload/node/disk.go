//go:build linux

package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/diskspace"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/stage"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// estimate describes a round's work in result, and refuses work that does not fit on the disk.
func (p *preloader) estimate(ctx context.Context, r *round, result *api.PreloadResult) (err error) {
	inventory := r.state.Inventory
	result.Images, result.Staged = r.plan.Images(), r.staging.FilesToPlace()
	result.BytesReused, result.BytesToFetch = r.plan.BytesReused, r.bytesToFetch()
	result.BytesUnpacked = preload.UnpackBytes(p.wanted.Images, inventory)
	needs := api.Disk{
		Content: r.plan.BytesToStore, Staged: r.staging.BytesToFetch(), Unpack: result.BytesUnpacked,
		Extra: p.options.Reserve, ThresholdPercent: p.options.Threshold,
	}
	bytesToWrite := needs.Content + needs.Staged
	if p.options.Unpack {
		bytesToWrite += needs.Unpack
	} else {
		needs.Unpack = preload.UnpackBytes(diskspace.LikelyToRun(p.wanted.Images, inventory.NamesInUse()), inventory)
	}
	if result.Disk, err = p.node.checkDisks(ctx, needs, r.staging.Downloads()); err != nil {
		return err
	}
	if !result.Disk.Measured && p.node.hostRoot != "" {
		return fmt.Errorf("%s: its file system reports no size, so the room on it cannot be measured; check what is mounted there", result.Disk.Path)
	}
	// A run that only pins is allowed on a full disk, since that is when the kubelet collects images.
	if result.Disk.Measured && !result.Disk.Fits && (p.options.DryRun || bytesToWrite > 0) {
		return &preload.NoRoomError{Disk: result.Disk}
	}
	return nil
}

// checkDisks compares needs with the file system that holds containerd's content. Archives that
// are staged on another file system only have to fit there; if they do not, that one is returned.
func (n *Node) checkDisks(ctx context.Context, needs api.Disk, downloads []stage.Download) (api.Disk, error) {
	contentDir, err := n.store.ContentDir(ctx)
	if err != nil {
		return needs, err
	}
	needs.Path = filepath.Dir(contentDir)
	local, visible := n.findDirectory(contentDir)
	if !visible && n.hostRoot != "" {
		return needs, fmt.Errorf("%s: containerd's directory is not under %s, so its disk cannot be measured; mount all of the node's / there",
			needs.Path, n.hostRoot)
	} else if !visible {
		return diskspace.Judge(needs), nil
	}
	stagedByDevice := map[uint64]int64{}
	for _, download := range downloads {
		stagedByDevice[device(nearestExisting(download.Dir))] += download.Bytes
	}
	for _, download := range downloads {
		dir := nearestExisting(download.Dir)
		if device(dir) == device(local) {
			continue
		}
		needs.Staged -= download.Bytes
		other, err := measure(api.Disk{Path: download.NodeDir, ThresholdPercent: 100, Staged: stagedByDevice[device(dir)]}, dir)
		if err != nil || !other.Fits {
			return other, err
		}
	}
	return measure(needs, local)
}

// findDirectory looks for one of containerd's directories under the host root, and then at the
// same path in this process's own file system.
func (n *Node) findDirectory(dir string) (string, bool) {
	under, err := n.hostPath(dir)
	if dir == "" || err != nil {
		return "", false
	}
	// containerd 2 makes the content directory only at the first write, so its parent counts too.
	for _, candidate := range []string{under, filepath.Dir(under), dir, filepath.Dir(dir)} {
		if _, err := os.Stat(candidate); err == nil {
			return candidate, true
		}
	}
	return "", false
}

func measure(disk api.Disk, dir string) (api.Disk, error) {
	space, err := isotool.FreeSpace(dir)
	disk.Measured, disk.Capacity, disk.Used = err == nil && space.Total > 0, space.Total, space.Total-space.Free
	return diskspace.Judge(disk), err
}

func nearestExisting(dir string) string {
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(dir); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// device returns 0 for a path that cannot be reached. Measuring that path then reports the cause.
func device(path string) uint64 {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0
	}
	return stat.Dev
}
