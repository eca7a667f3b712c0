package download

import (
	"errors"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The race is between opening the lock file and locking it, so it takes many rounds to hit.
func TestOnlyOneDownloadHoldsTheLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.iso.partial.lock")
	var holders, acquired, overlaps atomic.Int64
	var downloads sync.WaitGroup
	for range 8 {
		downloads.Go(func() {
			for acquired.Load() < 5000 {
				lock, err := tryLock(path)
				if errors.Is(err, errLocked) {
					runtime.Gosched()
					continue
				}
				if !assert.NoError(t, err) {
					return
				}
				acquired.Add(1)
				if holders.Add(1) > 1 {
					overlaps.Add(1)
				}
				runtime.Gosched()
				holders.Add(-1)
				unlock(lock)
			}
		})
	}
	downloads.Wait()
	assert.Zero(t, overlaps.Load(), "times that two downloads held the lock")
	assert.NoFileExists(t, path)
}
