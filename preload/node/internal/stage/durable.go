//go:build linux

package stage

import (
	"errors"
	"os"
	"path/filepath"
)

// partSuffix marks a file that is still being written. RKE2 does not import such a name.
const partSuffix = ".part"

// writeAtomically does not use containerd's atomicfile. That names its temporary file with
// random digits, so what a killed run left in RKE2's folder could not be recognised as ours.
func writeAtomically(name string, data []byte) error {
	if err := os.WriteFile(name+partSuffix, data, 0o644); err != nil {
		return err
	}
	return renameDurably(name+partSuffix, name)
}

// renameDurably syncs the file and its directory, so that the rename survives a reboot or a power cut.
func renameDurably(from, to string) error {
	if err := syncPath(from); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncPath(filepath.Dir(to))
}

func syncPath(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
