package health

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

// defaultImageCopies is the number of copies of a backing image that Harvester asks for.
const defaultImageCopies = 3

// longhornEviction follows check.sh:244-269. The script runs it only on v1.4 (384-387), where an
// eviction races with the upgrade, so on other releases it warns.
func (c *Checker) longhornEviction(ctx context.Context) finding.Check {
	version, err := c.release(ctx)
	if err != nil {
		return finding.Unreadable(err)
	}
	return rule[harvester.LonghornNode]{
		noun: "Longhorn node", name: func(node harvester.LonghornNode) string { return node.Name },
		atFault: func(node harvester.LonghornNode) bool { return len(evictions(node)) > 0 },
		why: func(node harvester.LonghornNode) string {
			return "has evictionRequested on " + namelist.Join(evictions(node))
		},
		tolerable: func(harvester.LonghornNode) bool { return !version.within("v1.4.0", "v1.5.0") },
		good:      "none is being evicted",
		problem:   "Longhorn is asked to evict nodes or their disks", next: "let the eviction finish, and clear evictionRequested",
	}.apply(harvester.LonghornNodes.ListStrict(ctx, c.reader))
}

func evictions(node harvester.LonghornNode) []string {
	var parts []string
	if node.Spec.EvictionRequested {
		parts = append(parts, "the node")
	}
	for _, disk := range slices.Sorted(maps.Keys(node.Spec.Disks)) {
		if node.Spec.Disks[disk].EvictionRequested {
			parts = append(parts, "the disk "+disk)
		}
	}
	return parts
}

// backingImages follows check.sh:826-858.
func (c *Checker) backingImages(ctx context.Context) finding.Check {
	return rule[harvester.BackingImage]{
		noun: "backing image", name: func(image harvester.BackingImage) string { return image.Name },
		atFault: func(image harvester.BackingImage) bool {
			return image.Spec.MinCopies != nil && *image.Spec.MinCopies < defaultImageCopies
		},
		why: func(image harvester.BackingImage) string {
			return fmt.Sprint("has minNumberOfCopies ", *image.Spec.MinCopies)
		},
		tolerable: func(image harvester.BackingImage) bool { return *image.Spec.MinCopies > 0 },
		good:      "none is set to keep too few copies",
		problem:   "backing images may keep too few copies for their VMs to start afterwards",
		next:      fmt.Sprint("raise their spec.minNumberOfCopies to ", defaultImageCopies),
	}.apply(harvester.BackingImages.ListStrict(ctx, c.reader))
}
