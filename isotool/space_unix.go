//go:build unix

package isotool

import "golang.org/x/sys/unix"

func diskSpace(dir string) (DiskSpace, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return DiskSpace{}, err
	}
	block := int64(stat.Bsize) //nolint:unconvert // its type differs between systems
	return DiskSpace{Free: int64(stat.Bavail) * block, Total: int64(stat.Blocks) * block}, nil
}
