package extras

import (
	"os"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// IsExtra tells, for a verb that takes either, an OCI layout or an image archive from a release.
func IsExtra(path string) bool {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return repo.IsLayout(path)
	}
	return endsIn(path, archiveSuffixes)
}
