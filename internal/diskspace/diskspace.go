// Package diskspace measures free space, so that work that cannot fit is refused before it starts.
package diskspace

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
)

// ErrNoSpace marks work refused because its result would not fit on the disk.
var ErrNoSpace = errors.New("not enough free space")

// Space describes a file system, in bytes.
type Space struct {
	// Free is what an unprivileged user may still write.
	Free  int64
	Total int64
}

// Of reports on the file system that holds dir.
func Of(dir string) (Space, error) {
	space, err := statfs(dir)
	if err != nil {
		return Space{}, fmt.Errorf("%s: cannot measure its free space: %w", dir, err)
	}
	return space, nil
}

// Require returns an ErrNoSpace if need bytes do not fit in dir. It returns nil for a file system
// that reports no size, as some network and FUSE ones do.
func Require(dir string, need int64) error {
	if space, err := Of(dir); err == nil && space.Total > 0 && space.Free < need {
		return fmt.Errorf("%s: %w: has %s, needs %s; free some or choose another place",
			dir, ErrNoSpace, humanize.IBytes(uint64(space.Free)), humanize.IBytes(uint64(need)))
	}
	return nil
}
