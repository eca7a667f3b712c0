//go:build unix

package diskspace

import "golang.org/x/sys/unix"

func statfs(dir string) (Space, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return Space{}, err
	}
	block := int64(stat.Bsize) //nolint:unconvert // its type differs between systems
	return Space{Free: int64(stat.Bavail) * block, Total: int64(stat.Blocks) * block}, nil
}
