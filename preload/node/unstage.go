//go:build linux

package node

import (
	"cmp"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/stage"
)

// Where RKE2 and Rancher's system agent look for image archives.
const (
	RKE2ImagesDir  = stage.RKE2ImagesDir
	AgentImagesDir = stage.AgentImagesDir
)

// Unstage removes the archives and lists that preloads put in RKE2's images folder, and
// returns their names. Files that were there before stay, and so do the agent's archives.
func (n *Node) Unstage() ([]string, error) { return stage.Remove(cmp.Or(n.hostRoot, "/")) }
