package localfile

import (
	"os"
	"syscall"
)

// ChangeTime is the time at which the file at path was created, or 0 if that is not known. A copy has its own.
func ChangeTime(path string) int64 {
	if info, err := os.Stat(path); err == nil {
		if attributes, ok := info.Sys().(*syscall.Win32FileAttributeData); ok {
			return attributes.CreationTime.Nanoseconds()
		}
	}
	return 0
}
