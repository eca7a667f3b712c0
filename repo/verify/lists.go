package verify

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/isofolder"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

const (
	rootFilesystem = "rootfs.squashfs"
	combinedList   = "image_list_all.txt"
)

// readMetadata checks the small files, and returns the archives that are there to be read.
func (c *checker) readMetadata() (archives []string) {
	_, err := metadata.ReadRelease(c.source)
	if !c.passes(metadata.ReleasePath, err) && errors.Is(err, metadata.ErrNotHarvester) {
		c.report.Faults[0].Advice = "Check that it is the right file. Of other ISOs, only the checksum can be verified."
		if c.source.IsDir() {
			c.report.Faults[0].Advice = sentence(isofolder.Advice(c.source.Name()))
		}
		return nil
	}
	if c.bundle, err = metadata.ReadBundle(c.source); !c.passes(metadata.BundlePath, err) {
		return nil
	}
	allListsRead := true
	for _, entry := range c.bundle.Entries {
		if names, err := metadata.ReadImageList(c.source, entry.List); c.passes(entry.List, err) {
			c.lists[entry.List] = names
		} else {
			allListsRead = false
		}
		if c.passes(entry.Archive, c.regularFile(entry.Archive)) && !slices.Contains(archives, entry.Archive) {
			archives = append(archives, entry.Archive)
		}
	}
	if c.regularFile(rootFilesystem) != nil {
		c.warn(rootFilesystem, "", "it is missing", "The images can be used, but no node's OS can be upgraded from this source.")
	}
	if c.bundle.NetInstall() {
		c.warn(metadata.BundlePath, "", "this is a net-install ISO, which has none of the release's images", "Upgrade from the full ISO.")
		return archives
	}
	c.checkEarlierLists()
	if allListsRead {
		c.checkCurrentList()
	}
	return archives
}

func (c *checker) regularFile(name string) error {
	info, err := c.source.Stat(name)
	if err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a file")
	}
	return err
}

// passes reports whether err is nil, and otherwise records it as a fault of file.
func (c *checker) passes(file string, err error) bool {
	switch {
	case err == nil:
		return true
	case errors.Is(err, isotool.ErrRead):
		if c.err == nil {
			c.err = err
		}
	case errors.Is(err, fs.ErrNotExist) && !errors.Is(err, metadata.ErrNotHarvester):
		c.fault(file, "", "it is missing")
	default:
		c.fault(file, "", strings.TrimPrefix(err.Error(), file+": "))
	}
	return false
}

func (c *checker) checkEarlierLists() {
	versions, err := metadata.ListedVersions(c.source)
	c.passes(metadata.ListArchiveDir, err)
	for _, version := range versions {
		_, err := metadata.ReadListedVersion(c.source, version)
		c.passes(path.Join(metadata.ListArchiveDir, version, combinedList), err)
	}
}

// checkCurrentList compares the archives' lists with the combined list that Harvester's cleanup
// relies on. Harvester's build can leave that one empty, or fuse two of its lines, in an ISO whose
// images are all whole. So whatever is wrong with it is a warning.
func (c *checker) checkCurrentList() {
	const advice = "This endangers only Harvester's own cleanup after the upgrade, which could remove images that the release needs. " +
		"Run 'isotool audit' on each node after it; 'isotool cleanup' does not use this list."
	file := path.Join(metadata.ListArchiveDir, "current", combinedList)
	current, err := metadata.ReadImageList(c.source, file)
	union := slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(c.lists))...))))
	switch {
	case errors.Is(err, isotool.ErrRead):
		c.passes(file, err)
	case errors.Is(err, fs.ErrNotExist):
		c.warn(file, "", "it is missing", "Harvester's own cleanup will be skipped; ours does not need this list.")
	case err != nil:
		c.warn(file, "", strings.TrimPrefix(err.Error(), file+": "), advice)
	case len(current) == 0 && len(union) > 0:
		c.warn(file, "", "it is empty", advice)
	default:
		for _, name := range without(union, current) {
			c.warn(file, name, "it omits this image of the release", advice)
		}
		for _, name := range without(current, union) {
			c.warn(file, name, "it names this image, but no archive's list does", advice)
		}
	}
}
