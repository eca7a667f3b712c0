package extras

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
)

// IsExtra tells, for a verb that takes either, an OCI layout or an image archive from a release.
func IsExtra(path string) bool {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return repo.IsLayout(path)
	}
	name := strings.ToLower(filepath.Base(path))
	return slices.ContainsFunc(archiveSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}
