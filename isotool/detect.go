package isotool

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/splitfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/medium"
)

// IsURL reports whether Open takes location for a URL.
func IsURL(location string) bool { return httpio.IsURL(location) }

// IsLocalSource reports whether a path is meant as a source, rather than as a file of another
// kind. That holds for a directory, a block device, a file with the ISO 9660 signature, a later
// part of one, and any name like a.iso or a.iso.001, so that Open gets to explain a missing or
// damaged image. It never reads from a pipe.
func IsLocalSource(path string) bool {
	info, err := os.Stat(path)
	whole, _ := splitfile.ISOName(path)
	switch {
	case strings.EqualFold(filepath.Ext(whole), ".iso"):
		return true
	case err != nil:
		return false
	case !info.Mode().IsRegular():
		return info.IsDir() || info.Mode().Type() == fs.ModeDevice
	}
	return medium.HasSignature(medium.FirstPart(path))
}
