//go:build linux

package load

import (
	"cmp"
	"slices"
)

// downloadOrder alternates between the largest and the smallest remaining blob. The largest
// start early so that none runs alone at the end. Small ones mostly wait for the disk, and that
// wait overlaps with the large downloads. Blobs that an archive may deliver come last.
func downloadOrder(tasks []*blobTask) []*blobTask {
	last := slices.DeleteFunc(slices.Clone(tasks), func(t *blobTask) bool { return !t.inArchive })
	tasks = slices.DeleteFunc(tasks, func(t *blobTask) bool { return t.inArchive })
	slices.SortStableFunc(tasks, func(a, b *blobTask) int { return cmp.Compare(b.blob.Size, a.blob.Size) })
	var ordered []*blobTask
	for large, small := 0, len(tasks)-1; large <= small; large, small = large+1, small-1 {
		if ordered = append(ordered, tasks[large]); large < small {
			ordered = append(ordered, tasks[small])
		}
	}
	return append(ordered, last...)
}
