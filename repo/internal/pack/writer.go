package pack

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/harvester-upgrade-repo/upgrade-repo/isotool"
)

const (
	// The cache leaves the smaller of these free, since other programs need the disk too.
	reserveBytes   = 1 << 30
	reservePercent = 2
	spaceCheckStep = 16 << 20
)

// writer appends to a pack that is being built.
type writer struct {
	file      *os.File
	size      int64
	checkedTo int64
}

func (w *writer) Append(data []byte) (offset int64, err error) {
	if end := w.size + int64(len(data)); end > w.checkedTo {
		if err := w.requireSpace(int64(len(data))); err != nil {
			return 0, unwritable(err)
		}
		w.checkedTo = end + spaceCheckStep
	}
	offset = w.size
	n, err := w.file.Write(data)
	w.size += int64(n)
	return offset, unwritable(err)
}

func (w *writer) ReadAt(p []byte, offset int64) (int, error) { return w.file.ReadAt(p, offset) }

func (w *writer) requireSpace(need int64) error {
	dir := filepath.Dir(w.file.Name())
	space, unknown := isotool.FreeSpace(dir)
	if unknown == nil && space.Total > 0 && space.Free-need < min(reserveBytes, space.Total*reservePercent/100) {
		return fmt.Errorf("%w in %s: %s left", isotool.ErrNoSpace, dir, humanize.IBytes(uint64(space.Free)))
	}
	return nil
}
