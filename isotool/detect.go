package isotool

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/httpio"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

// IsURL reports whether Open takes location for a URL.
func IsURL(location string) bool { return httpio.IsURL(location) }

// IsLocalSource reports whether a path is meant as a source, rather than as a file of another
// kind. That holds for a directory, a block device, a file with the ISO 9660 signature, and any
// name that ends in .iso, so that Open gets to explain a missing or damaged image. It never
// reads from a pipe.
func IsLocalSource(path string) bool {
	info, err := os.Stat(path)
	switch {
	case strings.EqualFold(filepath.Ext(path), ".iso"):
		return true
	case err != nil:
		return false
	case !info.Mode().IsRegular():
		return info.IsDir() || info.Mode().Type() == fs.ModeDevice
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return iso.HasSignature(file)
}
