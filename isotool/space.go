package isotool

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
)

// ErrNoSpace marks work refused because its result would not fit on the disk.
var ErrNoSpace = errors.New("not enough free space")

// DiskSpace describes a file system, in bytes.
type DiskSpace struct {
	// Free is what an unprivileged user may still write.
	Free  int64
	Total int64
}

// FreeSpace reports on the file system that holds dir.
func FreeSpace(dir string) (DiskSpace, error) {
	space, err := diskSpace(dir)
	if err != nil {
		return DiskSpace{}, fmt.Errorf("%s: cannot tell its free space: %w", dir, err)
	}
	return space, nil
}

// RequireSpace returns an ErrNoSpace if need bytes do not fit in dir. A file system that does
// not tell, as some network and FUSE ones do not, passes.
func RequireSpace(dir string, need int64) error {
	if space, err := FreeSpace(dir); err == nil && space.Total > 0 && space.Free < need {
		return fmt.Errorf("%s: %w: has %s, needs %s; free some or choose another place",
			dir, ErrNoSpace, humanize.IBytes(uint64(space.Free)), humanize.IBytes(uint64(need)))
	}
	return nil
}
