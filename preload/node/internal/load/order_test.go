//go:build linux

package load

import (
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/assert"
)

func TestDownloadOrderAlternatesAndPutsArchivedBlobsLast(t *testing.T) {
	var tasks []*blobTask
	for _, size := range []int64{3, 9, 1, 5, 2, 4} {
		tasks = append(tasks, &blobTask{blob: ocispec.Descriptor{Size: size}, inArchive: size == 9})
	}
	var sizes []int64
	for _, task := range downloadOrder(tasks) {
		sizes = append(sizes, task.blob.Size)
	}
	assert.Equal(t, []int64{5, 1, 4, 2, 3, 9}, sizes)
}
