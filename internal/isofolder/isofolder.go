// Package isofolder finds the ISOs in a folder.
package isofolder

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

var (
	// nearlyISO matches what a download leaves while it runs, or when the name is taken.
	nearlyISO = regexp.MustCompile(`(?i)\.iso\.`)
	// aboutISO matches the files that come with an ISO.
	aboutISO = regexp.MustCompile(`(?i)\.(sha\d+(sum)?|md5(sum)?|sig|asc|json|txt|ya?ml)$`)
)

// List returns the paths of the ISOs in a folder, by name. It returns none for an unpacked ISO,
// and for any location that is not a readable folder; opening that as a source reports why.
func List(location string) []string {
	if isUnpacked(location) {
		return nil
	}
	entries, _ := os.ReadDir(location)
	var isos []string
	for _, entry := range entries {
		if isISO(entry.Name()) && !strings.HasPrefix(entry.Name(), ".") {
			isos = append(isos, filepath.Join(location, entry.Name()))
		}
	}
	return isos
}

// Skipped returns a warning for each entry of a folder of ISOs that may be a release and that List
// leaves out, since the newest release may be among them.
func Skipped(folder string) (warnings []string) {
	if len(List(folder)) == 0 {
		return nil
	}
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(folder, entry.Name())
		switch {
		case strings.HasPrefix(name, "."), isISO(name):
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
