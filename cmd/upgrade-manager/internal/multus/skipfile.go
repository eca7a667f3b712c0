// Package multus creates and removes the file that keeps RKE2 from redeploying Multus on a node.
package multus

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// SkipFile is the file's path below the node's root.
const SkipFile = "var/lib/rancher/rke2/server/manifests/rke2-multus.yaml.skip"

// ownContent tells our file from one that an administrator put there.
const ownContent = "# Created by upgrade-manager for the length of an upgrade.\n"

// CreateSkipFile creates the file unless it exists. It does nothing on a worker, because only
// RKE2 servers have the manifests directory.
func CreateSkipFile(hostRoot string) error {
	path := filepath.Join(hostRoot, SkipFile)
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return ignoreNotExist(os.WriteFile(path, []byte(ownContent), 0o600))
}

// RemoveSkipFile removes the file if CreateSkipFile created it.
func RemoveSkipFile(hostRoot string) error {
	path := filepath.Join(hostRoot, SkipFile)
	content, err := os.ReadFile(path)
	if string(content) == ownContent {
		err = os.Remove(path)
	}
	return ignoreNotExist(err)
}

func ignoreNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
