//go:build linux

package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// CheckRelease returns a *VersionCheckError if the node runs another release than version. A
// cleanup for that version would remove images that the node's own release needs. A node with no
// release file passes, and so do development builds, whose upgrades can leave the OS as it is.
// Cleanup makes this check before it removes anything.
func (n *Node) CheckRelease(version string) error {
	installed, err := n.installedRelease()
	if err == nil {
		err = installed.check(version)
	}
	if err != nil {
		return &VersionCheckError{Version: version, Err: err}
	}
	return nil
}

// installedRelease is what a node's release file says. version is "" if there is no such file.
type installedRelease struct{ file, version string }

func (n *Node) installedRelease() (installedRelease, error) {
	etc, err := n.hostPath("/etc")
	if err != nil {
		return installedRelease{}, err
	}
	release, err := metadata.ReadRelease(os.DirFS(etc))
	if err != nil && !errors.Is(err, metadata.ErrNotHarvester) {
		return installedRelease{}, fmt.Errorf("%s: cannot tell which release this node runs: %w", etc, err)
	}
	return installedRelease{file: filepath.Join(etc, metadata.ReleasePath), version: release.Harvester()}, nil
}

func (r installedRelease) String() string {
	if r.version == "" {
		return r.file + " does not exist"
	}
	return r.file + ": this node runs " + r.version
}

// comparesTo reports whether the file can tell if the node runs this version.
func (r installedRelease) comparesTo(version string) bool {
	return !metadata.IsDevVersion(r.version) && !metadata.IsDevVersion(version)
}

func (r installedRelease) check(version string) error {
	if !r.comparesTo(version) || metadata.SameVersion(r.version, version) {
		return nil
	}
	return fmt.Errorf("%s, and a cleanup for %s could remove images that it needs", r, version)
}

// checkCleanup is check for a list. One of all previous releases is also meant for use before an
// upgrade, so where the file cannot tell, the node's containers must show that the upgrade is over.
func (r installedRelease) checkCleanup(list api.Cleanup, inv preload.Inventory) error {
	if r.comparesTo(list.To) || list.From != api.AllPrevious {
		return r.check(list.To)
	}
	old, currentIDs := set.Of(list.Remove), set.Set[digest.Digest]{}
	for _, name := range list.Current {
		if id := inv.Images[name].ID; id != "" {
			currentIDs.Add(id)
		}
	}
	for _, name := range inv.NamesInUse() {
		// An old tag of an image that the new release has too says nothing.
		if old[name] && !currentIDs[inv.Images[name].ID] {
			return fmt.Errorf("%w: %s, and a container uses %s of an earlier release", ErrReleaseNotChecked, r, name)
		}
	}
	return nil
}
