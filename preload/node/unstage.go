//go:build linux

package node

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Unstage removes the archives and lists that preloads put in RKE2's images folder, and
// returns their names. Files that were there before stay, and so do the agent's archives.
func (n *Node) Unstage() ([]string, error) {
	removed := []string{}
	record, err := n.hostPath(stagedRecord)
	if err != nil {
		return removed, err
	}
	dir, err := n.hostPath(RKE2ImagesDir)
	if err != nil {
		return removed, err
	}
	names, err := readRecord(record)
	if err != nil {
		return removed, stagingError(err)
	}
	// Backwards, so that no list is left without its archive.
	for _, name := range slices.Backward(names) {
		for _, suffix := range []string{"", partSuffix} {
			if err := os.Remove(filepath.Join(dir, path.Base(name)+suffix)); err == nil {
				removed = append(removed, name+suffix)
			} else if !errors.Is(err, os.ErrNotExist) {
				return removed, stagingError(err)
			}
		}
	}
	return removed, errors.Join(os.RemoveAll(record+partSuffix), os.RemoveAll(record))
}

func readRecord(record string) ([]string, error) {
	data, err := os.ReadFile(record)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return slices.DeleteFunc(strings.Split(string(data), "\n"), func(name string) bool { return path.Dir(name) != RKE2ImagesDir }), nil
}

func addToRecord(record string, names []string) error {
	recorded, err := readRecord(record)
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(recorded, name) })
	if err != nil || len(names) == 0 {
		return err
	}
	return writeAtomically(record, []byte(strings.Join(append(recorded, names...), "\n")+"\n"))
}
