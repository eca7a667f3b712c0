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
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// judgeDisk weighs needs against the file system that holds containerd's content. Archives
// that are staged on another one only have to fit there.
func (p *pass) judgeDisk(ctx context.Context, needs api.Disk) (api.Disk, error) {
	root, err := p.contentRoot(ctx)
	if err != nil {
		return needs, err
	}
	needs.Path = filepath.Dir(root)
	local, visible := p.findDirectory(root)
	if !visible && p.config.HostRoot != "" {
		return needs, fmt.Errorf("%s: containerd's directory is not under %s, so its disk cannot be measured; mount all of the node's / there",
			needs.Path, p.config.HostRoot)
	} else if !visible {
		return preload.JudgeDisk(needs), nil
	}
	elsewhere := map[uint64]api.Disk{}
	for _, archive := range p.staged {
		dir := nearestExisting(filepath.Dir(archive.file))
		if device(dir) == device(local) {
			continue
		}
		other := api.Disk{Path: archive.hostDir, ThresholdPercent: 100, Staged: elsewhere[device(dir)].Staged + archive.Size - archive.have}
		needs.Staged -= archive.Size - archive.have
		elsewhere[device(dir)] = other
		if other, err = measure(other, dir); err != nil || !other.Fits {
			return other, err
		}
	}
	return measure(needs, local)
}

func (n *Node) contentRoot(ctx context.Context) (string, error) {
	plugins, err := n.client.IntrospectionService().Plugins(ctx, "type==io.containerd.content.v1")
	if err != nil {
		return "", n.failed("asking where it keeps its content", err)
	}
	for _, plugin := range plugins.GetPlugins() {
		if root := plugin.GetExports()["root"]; root != "" {
			return root, nil
		}
	}
	return "", nil
}

// findDirectory looks for one of containerd's directories under the host root, then as it is.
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
	return preload.JudgeDisk(disk), err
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

// device is 0 for a path that cannot be reached; measuring that path then says why.
func device(path string) uint64 {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0
	}
	return stat.Dev
}
