// Package isofolder finds the ISOs in a folder.
package isofolder

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
)

// List returns the paths of the ISOs in a folder, by name. It returns none for an unpacked ISO,
// and for any location that is not a readable folder; opening that as a source reports why.
func List(location string) []string {
	if _, err := os.Stat(filepath.Join(location, metadata.ReleasePath)); err == nil {
		return nil
	}
	entries, _ := os.ReadDir(location)
	var isos []string
	for _, entry := range entries {
		if strings.EqualFold(filepath.Ext(entry.Name()), ".iso") && !strings.HasPrefix(entry.Name(), ".") {
			isos = append(isos, filepath.Join(location, entry.Name()))
		}
	}
	return isos
}
