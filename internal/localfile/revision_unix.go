//go:build unix

package localfile

import "golang.org/x/sys/unix"

// Revision is the file's status change time. Unlike the modification time, a writer cannot set it back.
func (h *Handle) Revision() (revision int64, known bool) {
	var status unix.Stat_t
	err := unix.Fstat(int(h.File.Fd()), &status)
	return status.Ctim.Nano(), err == nil
}
