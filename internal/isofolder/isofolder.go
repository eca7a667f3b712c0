// Package isofolder finds the ISOs in a folder.
package isofolder

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

var (
	// nearlyISO matches what a download leaves while it runs, or when the name is taken.
	nearlyISO = regexp.MustCompile(`(?i)\.iso\.`)
	// aboutISO matches the files that come with an ISO.
	aboutISO = regexp.MustCompile(`(?i)\.(sha\d+(sum)?|md5(sum)?|sig|asc|json|txt|ya?ml)$`)
)

// List returns the paths of the ISOs in a folder, by name. A split ISO is given by its first part,
// unless the whole one is there too. It returns none for an unpacked ISO,
// and for any location that is not a readable folder; opening that as a source reports why.
func List(location string) []string {
	if isUnpacked(location) {
		return nil
	}
	entries, _ := os.ReadDir(location)
	return isosAmong(location, entries)
}

// Is reports whether location is a folder that holds an ISO, or a download of one that has not finished.
func Is(location string) bool {
	if isUnpacked(location) {
		return false
	}
	entries, _ := os.ReadDir(location)
	return len(isosAmong(location, entries)) > 0 || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return nearlyISO.MatchString(entry.Name()) })
}

// Read returns what List and Skipped do for a folder of ISOs, from one listing. It tells a folder
// that has become empty from one that cannot be read.
func Read(folder string) (isos, warnings []string, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, nil, err
	}
	isos = isosAmong(folder, entries)
	return isos, skippedAmong(folder, entries, slices.Clone(isos)), nil
}

// Advice says what to give in place of a folder that was taken for an unpacked ISO and is none.
func Advice(folder string) string {
	if isos := List(folder); len(isos) > 0 {
		return "give one of the ISOs in this folder, such as " + isos[0]
	}
	if _, err := os.Stat(filepath.Join(folder, "oci-layout")); err == nil {
		return "this folder is an OCI layout, so give it as an extra beside an ISO"
	}
	return "this folder holds no .iso file either, so check the path"
}

func isosAmong(location string, entries []fs.DirEntry) (isos []string) {
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(location, entry.Name())
		if !strings.HasPrefix(name, ".") && (isISO(name) || beginsSplitISO(path, isos)) {
			isos = append(isos, path)
		}
	}
	return isos
}

// Skipped returns a warning for each entry of a folder of ISOs that may be a release and that List
// leaves out, since the newest release may be among them.
func Skipped(folder string) (warnings []string) {
	listed := List(folder)
	if len(listed) == 0 {
		return nil
	}
	entries, _ := os.ReadDir(folder)
	return skippedAmong(folder, entries, listed)
}

func skippedAmong(folder string, entries []fs.DirEntry, listed []string) (warnings []string) {
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(folder, entry.Name())
		switch {
		case strings.HasPrefix(name, "."), isISO(name), isPartOf(path, listed):
		case besideWhole(path, listed):
			warnings = append(warnings, path+" is skipped: the .iso file of that name is read in its place")
			listed = append(listed, path) // Its other parts need no warning.
		case isUnpacked(path), len(List(path)) > 0:
			warnings = append(warnings, path+" is skipped: the releases in a subfolder are not read")
		case nearlyISO.MatchString(name) && !aboutISO.MatchString(name):
			warnings = append(warnings, path+" is skipped: its name does not end in .iso; finish its download, or rename it")
		}
	}
	return warnings
}

func isISO(name string) bool { return strings.EqualFold(filepath.Ext(name), ".iso") }

func isUnpacked(location string) bool {
	_, err := os.Stat(filepath.Join(location, metadata.ReleasePath))
	return err == nil
}
