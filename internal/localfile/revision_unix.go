//go:build unix

package localfile

import "golang.org/x/sys/unix"

// Revision is the file's status change time. Unlike the modification time, a writer cannot set it back.
func (h *Handle) Revision() (revision int64, known bool) {
	var status unix.Stat_t
	err := unix.Fstat(int(h.File.Fd()), &status)
	return status.Ctim.Nano(), err == nil
}

// ChangeTime is the Revision of the file at path, or 0 if that is not known.
func ChangeTime(path string) int64 {
	var status unix.Stat_t
	if unix.Stat(path, &status) != nil {
		return 0
	}
	return status.Ctim.Nano()
}
