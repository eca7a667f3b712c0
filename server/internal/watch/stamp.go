package watch

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Stamp is the state of the files that one path stands for. It differs after any change to them.
type Stamp []fs.FileInfo

func (s Stamp) equal(other Stamp) bool {
	return slices.EqualFunc(s, other, func(a, b fs.FileInfo) bool {
		// The mode counts because a file that could not be read is usually put right with chmod.
		return os.SameFile(a, b) && a.Name() == b.Name() && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
	})
}

// StampOf looks at the given files, and at all but the hidden files under the given directories.
func StampOf(paths ...string) (stamp Stamp, err error) {
	for _, path := range paths {
		info, err := freshStat(path)
		if err != nil {
			return stamp, err
		}
		if !info.IsDir() {
			stamp = append(stamp, info)
			continue
		}
		within, err := stampOfDirectory(path)
		if stamp = append(stamp, within...); err != nil {
			return stamp, err
		}
	}
	return stamp, nil
}

// stampOfDirectory opens only the files at the top, such as a layout's index. The blobs below are
// many, and a new content gets a new name.
func stampOfDirectory(dir string) (stamp Stamp, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil, name == ".":
			return err
		case strings.HasPrefix(entry.Name(), ".") && entry.IsDir():
			return fs.SkipDir
		case strings.HasPrefix(entry.Name(), "."), entry.IsDir():
			return nil
		}
		info, err := entry.Info()
		if name == entry.Name() {
			info, err = freshStat(filepath.Join(dir, name))
		}
		if err == nil {
			stamp = append(stamp, info)
		}
		return err
	})
	return stamp, err
}

// freshStat opens the file if it can. An NFS client answers a stat from what it learned up to a
// minute ago, but asks the server at every open.
func freshStat(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return info, err
	}
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		return file.Stat()
	}
	return info, nil
}
