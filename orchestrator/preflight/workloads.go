package preflight

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/inuse"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/compare"
)

// workloadImages only warns, because nothing tells whether the nodes can reach other registries.
func (c *checker) workloadImages(ctx context.Context) Check {
	mirror := c.served()
	if mirror.wanted == nil {
		return finding.Unreadable(errNoImages)
	}
	running, err := c.running()
	if err != nil {
		return finding.Unreadable(err)
	}
	found, err := inuse.Workloads(ctx, c.cluster.Reader)
	if err != nil {
		return finding.Unreadable(err)
	}
	result, err := compare.CheckWorkloads(ctx, found, mirror.client, running)
	if err != nil {
		return finding.Unreadable(err)
	}
	check := Check{Result: Warn, Next: "if the nodes reach no other registry, save those images and give them to `isotool serve` with --extra"}
	for _, image := range result.Missing {
		check.Objects = append(check.Objects, image.Name)
		check.Details = append(check.Details, joinClauses(image.Name+" is named by "+namelist.Join(image.UsedBy), image.Reason))
	}
	if len(result.Missing) > 0 {
		check.Message = "workloads name images that the mirror lacks: " + namelist.Join(check.Objects)
		if result.FromNotListed || running == "" {
			check.Message += "; the ISO has no image list for the cluster's version, so Harvester's own old images are among them"
		}
	}
	var unclear []string
	for _, object := range result.NotUnderstood {
		unclear = append(unclear, object.Object)
		check.Objects, check.Details = append(check.Objects, object.Object), append(check.Details, object.Object+": "+object.Problem)
	}
	if len(unclear) > 0 {
		check.Message = joinClauses(check.Message, fmt.Sprintf("objects may name more images than were found: %s", namelist.Join(unclear)))
	}
	if len(check.Objects) > 0 {
		return check
	}
	return finding.Passed("checked %s of %s: the mirror has each, or the upgrade replaces it",
		english.Plural(*result.WorkloadImages, "image", ""), english.Plural(len(found), "workload", ""))
}
