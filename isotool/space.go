package isotool

import "github.com/harvester-upgrade-repo/upgrade-repo/internal/diskspace"

// ErrNoSpace marks work refused because its result would not fit on the disk.
var ErrNoSpace = diskspace.ErrNoSpace

// DiskSpace describes a file system, in bytes.
type DiskSpace struct {
	// Free is what an unprivileged user may still write.
	Free  int64
	Total int64
}

// FreeSpace reports on the file system that holds dir.
func FreeSpace(dir string) (DiskSpace, error) {
	space, err := diskspace.Of(dir)
	return DiskSpace(space), err
}
