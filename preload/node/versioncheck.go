//go:build linux

package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// CheckRelease returns a *VersionCheckError if the node runs another release than version. A
// cleanup for that version would remove images that the node's own release needs. A node with no
// release file passes, and so do development builds, whose upgrades can leave the OS as it is.
// Cleanup calls it before it removes anything.
func (n *Node) CheckRelease(version string) error {
	if err := n.compareInstalledRelease(version); err != nil {
		return &VersionCheckError{Version: version, Err: err}
	}
	return nil
}

func (n *Node) compareInstalledRelease(version string) error {
	etc, err := n.hostPath("/etc")
	if err != nil {
		return err
	}
	installed, err := metadata.ReadRelease(os.DirFS(etc))
	if errors.Is(err, metadata.ErrNotHarvester) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: cannot tell which release this node runs: %w", etc, err)
	}
	running := installed.Harvester()
	if metadata.IsDevVersion(running) || metadata.IsDevVersion(version) || metadata.SameVersion(running, version) {
		return nil
	}
	return fmt.Errorf("%s: this node runs %s, and a cleanup for %s could remove images that it needs",
		filepath.Join(etc, metadata.ReleasePath), running, version)
}
