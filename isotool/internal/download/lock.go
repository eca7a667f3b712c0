package download

import (
	"errors"
	"io/fs"
	"os"
	"runtime"

	"github.com/gofrs/flock"
)

// lockAttempts bounds how often tryLock starts again after it has locked a deleted file.
const lockAttempts = 10

var errLocked = errors.New("another download is writing it; wait for that one or stop it")

// tryLock takes the lock file at path, or returns errLocked.
//
// The holder deletes the file when it is done, so that none is left beside the ISO. A process
// that opened the file just before can then lock the deleted file, while a third creates and
// locks a new one. A lock therefore counts only if its file is still the one at path.
func tryLock(path string) (*flock.Flock, error) {
	for range lockAttempts {
		lock := flock.New(path)
		if locked, err := lock.TryLock(); err != nil {
			return nil, err
		} else if !locked {
			return nil, errLocked
		}
		current, err := isAtPath(lock)
		if current {
			return lock, nil
		}
		if err := errors.Join(err, lock.Unlock()); err != nil {
			return nil, err
		}
	}
	return nil, errLocked
}

func isAtPath(lock *flock.Flock) (bool, error) {
	locked, err := lock.Stat()
	if err != nil {
		return false, err
	}
	atPath, err := os.Stat(lock.Path())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && os.SameFile(locked, atPath), err
}

// unlock releases the lock and deletes its file. Only the holder may delete it, except on
// Windows, which refuses to delete a file while any process has it open.
func unlock(lock *flock.Flock) {
	if runtime.GOOS == "windows" {
		_ = lock.Unlock()
		_ = os.Remove(lock.Path())
		return
	}
	_ = os.Remove(lock.Path())
	_ = lock.Unlock()
}
