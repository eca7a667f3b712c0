//go:build linux

package load

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
)

// queue hands out blobs image by image, from the largest and from the smallest. Large blobs keep
// the link full, while small ones and the naming of images mostly wait for the disk. The two ends
// meet among the few large images, so that little is left to do after the last byte.
type queue struct {
	archivesRead <-chan struct{}

	mu sync.Mutex
	// images holds the blobs to download for each image, the smallest image first. No entry is empty.
	images [][]*blobTask
	// inArchive holds the blobs that wait until archivesRead is closed.
	inArchive []*blobTask
}

// newQueue takes the blobs that each image needs. A shared one goes with the smallest of its images.
func newQueue(needs [][]*blobTask, archivesRead <-chan struct{}) *queue {
	q, queued := &queue{archivesRead: archivesRead}, set.Set[*blobTask]{}
	bySize := func(a, b []*blobTask) int { return cmp.Compare(missingBytes(a), missingBytes(b)) }
	for _, image := range slices.SortedStableFunc(slices.Values(needs), bySize) {
		var own []*blobTask
		for _, task := range image {
			switch {
			case !queued.Add(task):
			case task.inArchive:
				q.inArchive = append(q.inArchive, task)
			default:
				own = append(own, task)
			}
		}
		// The largest starts first, so that it does not run alone at the end.
		slices.SortStableFunc(own, func(a, b *blobTask) int { return cmp.Compare(b.missing, a.missing) })
		if len(own) > 0 {
			q.images = append(q.images, own)
		}
	}
	return q
}

func missingBytes(tasks []*blobTask) (size int64) {
	for _, task := range tasks {
		size += task.missing
	}
	return size
}

// next returns a blob from one end of the queue, or nil once there is none left.
func (q *queue) next(ctx context.Context, largest bool) (*blobTask, error) {
	task := q.take(largest)
	if task == nil || !task.inArchive {
		return task, nil
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-q.archivesRead:
		return task, nil
	}
}

func (q *queue) take(largest bool) (task *blobTask) {
	q.mu.Lock()
	defer q.mu.Unlock()
	last := len(q.images) - 1
	switch {
	// What an archive has delivered needs no link, so it counts as small.
	case len(q.inArchive) > 0 && (last < 0 || !largest && isClosed(q.archivesRead)):
		task, q.inArchive = q.inArchive[0], q.inArchive[1:]
	case last < 0:
	case largest:
		if task, q.images[last] = q.images[last][0], q.images[last][1:]; len(q.images[last]) == 0 {
			q.images = q.images[:last]
		}
	default:
		if task, q.images[0] = q.images[0][0], q.images[0][1:]; len(q.images[0]) == 0 {
			q.images = q.images[1:]
		}
	}
	return task
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
