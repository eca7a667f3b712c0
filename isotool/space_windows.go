package isotool

import "golang.org/x/sys/windows"

func diskSpace(dir string) (DiskSpace, error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return DiskSpace{}, err
	}
	var free, total uint64
	err = windows.GetDiskFreeSpaceEx(name, &free, &total, nil)
	return DiskSpace{Free: int64(free), Total: int64(total)}, err
}
