package workloads

import (
	"fmt"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/textfile"
)

// Together these keep a dump within 512 MiB of memory, whatever its shape.
const (
	// maxDumpSize bounds a dump of workloads. A pod takes about 15 KB of JSON.
	maxDumpSize = 64 << 20
	// maxObjects is over three times the pods that Kubernetes supports in a cluster.
	maxObjects = 500_000
	// maxValues bounds what is decoded at once. An object that etcd can hold has far fewer.
	maxValues = 500_000
	// maxImages bounds the different images, as for an image list. maxImageUses counts each once for each object.
	maxImages    = 100_000
	maxImageUses = 500_000
)

var errTooMany = fmt.Errorf("%w: the limit is %d objects, and about %d values in one; split it into several files",
	textfile.ErrTooLarge, maxObjects, maxValues)

var errTooManyImages = fmt.Errorf("%w: the limit is %d different images, and %d uses of them; split it into several files",
	textfile.ErrTooLarge, maxImages, maxImageUses)

// valueCount estimates how many values a text decodes to, from the marks that may separate two.
type valueCount int

// add counts more of an object's text, and fails once that is too much to decode.
func (c *valueCount) add(text string) error {
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) != "" {
			*c += valueCount(1 + strings.Count(line, ",") + strings.Count(line, ":") + strings.Count(line, "[") + strings.Count(line, "- "))
		}
	}
	if *c > maxValues {
		return errTooMany
	}
	return nil
}

// checkObject fails for an object that is too large to decode.
func checkObject(text string) error {
	if len(text) < maxValues {
		return nil
	}
	return new(valueCount).add(text)
}
