//go:build linux

package stage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	continuityfs "github.com/containerd/continuity/fs"
)

// createdRecordPath holds a createdFiles.
const createdRecordPath = "/var/lib/rancher/rke2/agent/isotool-created.json"

// createdFiles maps each file that was absent until a preload placed it, as the node sees it,
// to the releases that were staged with it. A file that a preload only replaced is not in it.
type createdFiles map[string][]string

func readCreated(record string) (createdFiles, error) {
	var saved createdFiles
	data, err := os.ReadFile(record)
	if err == nil {
		if err = json.Unmarshal(data, &saved); err != nil {
			return nil, fmt.Errorf("%s is damaged (%w); remove it, and the files that it named will count as not ours", record, err)
		}
	} else if !errors.Is(err, os.ErrNotExist) {
		return nil, fileError(err)
	}
	created := createdFiles{}
	for name, releases := range saved {
		if dir := path.Dir(name); name == path.Clean(name) && (dir == RKE2ImagesDir || dir == AgentImagesDir) {
			created[name] = releases
		}
	}
	return created, nil
}

func (c createdFiles) save(record string) error {
	if len(c) == 0 {
		return fileError(errors.Join(os.RemoveAll(record+partSuffix), os.RemoveAll(record)))
	}
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return fileError(writeAtomically(record, data))
}

// claim adds the release to the files that it is about to create, and to those that were created
// for another release and that it needs too. It reports whether it added anything.
func (s *Staging) claim(created createdFiles) (changed bool) {
	for _, a := range s.archives {
		for _, f := range a.files() {
			before := created[f.nodePath]
			if !exists(f.path) {
				// Earlier claims ended with the file, which Harvester deletes after an upgrade.
				created[f.nodePath] = []string{s.release}
			} else if len(before) > 0 && !slices.Contains(before, s.release) {
				created[f.nodePath] = append(before, s.release)
			}
			changed = changed || !slices.Equal(before, created[f.nodePath])
		}
	}
	return changed
}

func (s *Staging) recordCreated() error {
	created, err := readCreated(s.createdRecord)
	if err != nil || !s.claim(created) {
		return err
	}
	return created.save(s.createdRecord)
}

// Undo removes the files that preloads created for this release alone, partial ones too, and
// returns their names. With dryRun it only names them.
func Undo(ctx context.Context, hostRoot, release string, dryRun bool) ([]string, error) {
	removed := []string{}
	record, err := continuityfs.RootPath(hostRoot, createdRecordPath)
	if err != nil || !exists(record) {
		return removed, err
	}
	unlock, err := lockDir(ctx, filepath.Dir(record))
	if err != nil {
		return removed, err
	}
	defer unlock()
	created, err := readCreated(record)
	if err != nil {
		return removed, err
	}
	var going []string
	for _, name := range listsFirst(slices.Sorted(maps.Keys(created))) {
		if created[name] = slices.DeleteFunc(created[name], func(r string) bool { return r == release }); len(created[name]) == 0 {
			going = append(going, name)
			delete(created, name)
		}
	}
	for _, name := range going {
		dir, err := continuityfs.RootPath(hostRoot, path.Dir(name))
		if err != nil {
			return removed, err
		}
		for _, suffix := range []string{"", partSuffix} {
			file := filepath.Join(dir, path.Base(name)+suffix)
			if !exists(file) {
				continue
			}
			if !dryRun {
				if err := os.Remove(file); err != nil {
					return removed, fileError(err)
				}
			}
			removed = append(removed, name+suffix)
		}
	}
	if dryRun {
		return removed, nil
	}
	if err := forgetPlaced(hostRoot, going); err != nil {
		return removed, fileError(err)
	}
	return removed, created.save(record)
}

// listsFirst puts the lists before the archives, because RKE2 would pull the images of a list
// that is left alone.
func listsFirst(names []string) []string {
	isList := func(name string) bool { return strings.HasSuffix(name, ".txt") }
	lists := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isList(name) })
	return append(lists, slices.DeleteFunc(names, isList)...)
}

// forgetCreated takes removed files out of the record, so that later files of those names are
// not taken for ours.
func forgetCreated(hostRoot string, names []string) error {
	record, err := continuityfs.RootPath(hostRoot, createdRecordPath)
	if err != nil || len(names) == 0 {
		return err
	}
	created, err := readCreated(record)
	if err != nil {
		return err
	}
	for _, name := range names {
		delete(created, name)
	}
	return created.save(record)
}
