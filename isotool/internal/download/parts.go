package download

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/outfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/splitfile"
	"github.com/harvester-upgrade-repo/upgrade-repo/isotool/internal/iso"
)

const (
	// MinPartSize lets the first part be recognised as an ISO by itself.
	MinPartSize = 40_000
	// maxParts is as far as three digits count.
	maxParts = 999
	// maxPadding is far above what an ISO's file holds after its volume.
	maxPadding = 4 << 20
)

// layout says which files hold a download: FILE, or FILE.001, FILE.002 and so on.
type layout struct {
	path string
	// partSize is 0 for a download in one file.
	partSize int64
}

// finalPath is the name of the finished file with the given index, from 0.
func (l layout) finalPath(index int) string {
	if l.partSize == 0 {
		return l.path
	}
	return splitfile.Part(l.path, index+1)
}

func (l layout) dataPath(index int) string { return l.finalPath(index) + ".partial" }

// count is the number of files that size bytes take.
func (l layout) count(size int64) int {
	if l.partSize == 0 || size == 0 {
		return 1
	}
	return int((size-1)/l.partSize) + 1
}

func (l layout) finalPaths(size int64) []string {
	paths := make([]string, l.count(size))
	for i := range paths {
		paths[i] = l.finalPath(i)
	}
	return paths
}

// present returns those files that exist, under the names that path gives to each index.
func (l layout) present(path func(index int) string) (found []string) {
	last := 1
	if l.partSize > 0 {
		last = maxParts
	}
	for i := range last {
		if _, err := os.Lstat(path(i)); err == nil {
			found = append(found, path(i))
		}
	}
	return found
}

// checkFinal refuses to replace anything but an ISO, the parts of one, or empty files.
func (l layout) checkFinal() error {
	if err := isoFile.Check(l.finalPath(0)); err != nil || l.partSize == 0 {
		return err
	}
	volumeSize, partSize := oldSizes(l.finalPath(0))
	for index := 1; index < maxParts; index++ {
		part := outfile.Kind{Name: "a part of the ISO in " + l.finalPath(0), Recognize: func(file *io.SectionReader) bool {
			return int64(index)*partSize < volumeSize || volumeSize > 0 && isPadding(file)
		}}
		if err := part.Check(l.finalPath(index)); err != nil {
			return err
		}
	}
	return nil
}

// oldSizes returns the size that the ISO in first declares and that of the file, or zeros.
func oldSizes(first string) (volumeSize, partSize int64) {
	file, err := os.Open(first)
	if err != nil {
		return 0, 0
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, iso.HeadSize))
	volume, err := iso.ParseHead(head)
	if err != nil {
		return 0, 0
	}
	partSize, _ = file.Seek(0, io.SeekEnd)
	return volume.Size, partSize
}

func isPadding(file *io.SectionReader) bool {
	if file.Size() > maxPadding {
		return false
	}
	data, err := io.ReadAll(file)
	return err == nil && !slices.ContainsFunc(data, func(b byte) bool { return b != 0 })
}

// checkCount refuses a part size that would need more parts than there are names.
func (l layout) checkCount(size int64) error {
	if count := l.count(size); count > maxParts {
		return fmt.Errorf("it would take %d parts, and %d is the most; choose larger parts", count, maxParts)
	}
	return nil
}

// removeAll deletes the last file first, so that what a kill leaves is still the start of an ISO.
func removeAll(paths []string) error {
	for _, path := range slices.Backward(paths) {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

// cutIntoParts turns a download that began in one file into parts, as is needed once it has hit
// FAT32's limit. It moves one part at a time from the end, so it needs room for only one more,
// and it carries on after a kill.
func (l layout) cutIntoParts() error {
	wholePath := layout{path: l.path}.dataPath(0)
	whole, err := os.OpenFile(wholePath, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer whole.Close()
	size, err := whole.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	for index := l.count(size) - 1; index > 0; index-- {
		start := int64(index) * l.partSize
		part, err := os.Create(l.dataPath(index))
		if err != nil {
			return err
		}
		_, err = io.Copy(part, io.NewSectionReader(whole, start, l.partSize))
		if err := errors.Join(err, part.Sync(), part.Close()); err != nil {
			return err
		}
		if err := whole.Truncate(start); err != nil {
			return err
		}
	}
	if err := whole.Close(); err != nil {
		return err
	}
	return os.Rename(wholePath, l.dataPath(0))
}

// unpublish takes back the names that a killed download gave to some of its count parts.
func (l layout) unpublish(count int) error {
	for index := range min(count, maxParts) {
		if _, err := os.Lstat(l.dataPath(index)); err == nil {
			continue
		}
		if err := os.Rename(l.finalPath(index), l.dataPath(index)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
