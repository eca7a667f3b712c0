//go:build linux

package stage

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	continuityfs "github.com/containerd/continuity/fs"
)

// placedRecordPath names the files that we put in RKE2ImagesDir, one on each line.
const placedRecordPath = "/var/lib/rancher/rke2/agent/isotool-staged"

// Remove deletes the files that we put in RKE2ImagesDir, partial ones too, and returns their names.
func Remove(hostRoot string) ([]string, error) {
	removed := []string{}
	record, err := continuityfs.RootPath(hostRoot, placedRecordPath)
	if err != nil {
		return removed, err
	}
	dir, err := continuityfs.RootPath(hostRoot, RKE2ImagesDir)
	if err != nil {
		return removed, err
	}
	names, err := readPlaced(record)
	if err != nil {
		return removed, fileError(err)
	}
	// Each list goes before its archive, because RKE2 would pull the images of a list that is left alone.
	for _, name := range slices.Backward(names) {
		for _, suffix := range []string{"", partSuffix} {
			if err := os.Remove(filepath.Join(dir, path.Base(name)+suffix)); err == nil {
				removed = append(removed, name+suffix)
			} else if !errors.Is(err, os.ErrNotExist) {
				return removed, fileError(err)
			}
		}
	}
	return removed, errors.Join(forgetCreated(hostRoot, names), os.RemoveAll(record+partSuffix), os.RemoveAll(record))
}

func readPlaced(record string) ([]string, error) {
	data, err := os.ReadFile(record)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return slices.DeleteFunc(strings.Split(string(data), "\n"), func(name string) bool { return path.Dir(name) != RKE2ImagesDir }), nil
}

func recordPlaced(record string, names []string) error {
	recorded, err := readPlaced(record)
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(recorded, name) })
	if err != nil || len(names) == 0 {
		return err
	}
	return writeAtomically(record, []byte(strings.Join(append(recorded, names...), "\n")+"\n"))
}

// forgetPlaced takes removed files out of the record of placed files. It drops the record of
// verified archives too, which only saves time.
func forgetPlaced(hostRoot string, names []string) error {
	record, err := continuityfs.RootPath(hostRoot, placedRecordPath)
	if err != nil || len(names) == 0 {
		return err
	}
	if err := os.RemoveAll(filepath.Join(filepath.Dir(record), path.Base(verifiedRecordPath))); err != nil {
		return err
	}
	placed, err := readPlaced(record)
	if err != nil {
		return err
	}
	if placed = slices.DeleteFunc(placed, func(name string) bool { return slices.Contains(names, name) }); len(placed) == 0 {
		return os.RemoveAll(record)
	}
	return writeAtomically(record, []byte(strings.Join(placed, "\n")+"\n"))
}
