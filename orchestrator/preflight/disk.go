package preflight

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodedisk"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

func (c *checker) disk(ctx context.Context) Check {
	switch {
	case c.options.SkipDisk:
		return finding.Skipped("the disk check was turned off")
	case c.options.Mirror == nil:
		return c.diskByFlatEstimate(ctx)
	}
	return c.diskByRealBytes()
}

// diskByFlatEstimate warns of nodes on which Harvester's flat estimate does not fit. It never
// fails, because a release often needs less than the estimate.
func (c *checker) diskByFlatEstimate(ctx context.Context) Check {
	nodes, err := c.health.Nodes()
	if err != nil {
		return finding.Unreadable(err)
	}
	disks := nodedisk.Read(ctx, c.cluster.Core, nodes.Managed().Names())
	if len(disks) == 0 {
		return finding.Skipped("Harvester manages no node, so no disk was measured")
	}
	estimate, thresholds := size(nodedisk.FlatEstimate), map[string]int{}
	var full, details []string
	for _, disk := range disks {
		if disk.Err != nil {
			return finding.Unreadable(fmt.Errorf("read the disk use: %w", disk.Err))
		}
		thresholds[disk.Node] = disk.Threshold
		if percent := float64(disk.Root.Used+nodedisk.FlatEstimate) / float64(disk.Root.Capacity) * 100; percent > float64(disk.Threshold) {
			full = append(full, disk.Node)
			details = append(details, fmt.Sprintf("%s would be %.0f%% full with %s more, above its image collection threshold of %d%%",
				disk.Node, percent, estimate, disk.Threshold))
		}
	}
	c.report.ImageGCThresholds = thresholds
	if len(full) > 0 {
		return Check{Result: Warn, Message: namelist.Join(details), Objects: full, Details: details, Next: "free disk space on those nodes"}
	}
	return finding.Passed("%s more fits below the image collection threshold on %s", estimate, english.Plural(len(disks), "node", ""))
}

const freeSpace = "free disk space on those nodes"

// diskByRealBytes fails for a node that the release would take past its kubelet's threshold. The
// kubelet then removes unused images, which an offline site cannot pull again.
func (c *checker) diskByRealBytes() Check {
	nodes, err := c.measured()
	if err != nil {
		return finding.Unreadable(err)
	}
	var t tally
	good := "the release fits below the image collection threshold"
	for _, node := range nodes {
		switch {
		case node.disk.Err != nil:
			t.notSeen(node.Name, node.disk.Err)
		case node.Needs == nil:
			t.notSeen(node.Name, errNoImages)
		case node.jobErr != nil:
			t.notSeen(node.Name, node.jobErr)
		case !node.fits():
			result, sentence, next := c.lackOfRoom(node)
			t.fault(result, node.Name, sentence, next)
		default:
			t.ok()
			if !node.Needs.Exact {
				good = "an upper bound of the release's bytes fits below the image collection threshold"
			}
		}
	}
	return t.check(good)
}

// lackOfRoom fails where staging would be refused, or may be. It only warns where all that is left
// to write is the unpacked images, or where the bound is likely to count the release twice.
func (c *checker) lackOfRoom(node measuredNode) (result Result, sentence, next string) {
	needs, disk := node.Needs, node.Disk
	room := fmt.Sprintf("has room for %s below its limit of %d%%", size(disk.Room), disk.ThresholdPercent)
	if needs.Exact {
		result = Fail
		if needs.Store == 0 {
			result = Warn
		}
		return result, fmt.Sprintf("needs %s and %s, so it is %s short", size(needs.Total()), room, size(needs.Total()-disk.Room)), freeSpace
	}
	sentence, next = fmt.Sprintf("needs at most %s and %s", size(needs.Total()), room), freeSpace
	if advice := c.advise(ErrNotOnNodes); advice != "" && !c.options.OnNodes {
		next += ", or " + advice + " for exact figures"
	}
	switch {
	case needs.Store <= disk.Room:
		return Warn, sentence + "; it fits unless most of the images are unpacked there", next
	case node.seemsStaged && disk.Room > 0:
		return Warn, sentence + "; it seems to be staged already, and then needs far less", next
	}
	return Fail, sentence, next
}

// harvesterDiskCheck predicts the flat check of Harvester's Upgrade webhook for the nodes as they
// will be once staged. A refusal is a failure only if neither an annotation nor leaving the cluster
// unstaged gets past it.
func (c *checker) harvesterDiskCheck(context.Context) Check {
	nodes, err := c.measured()
	if err != nil {
		return finding.Unreadable(err)
	}
	running, err := c.running()
	if err != nil {
		return finding.Unreadable(err)
	}
	if running == "" {
		return finding.Skipped("Harvester's check depends on its version, and the Setting server-version is missing or empty")
	}
	var t tally
	for _, node := range nodes {
		predictFlatCheck(&t, node, running)
	}
	return t.check(fmt.Sprintf("after staging, Harvester's flat %s still fits below %d%%", size(nodedisk.FlatEstimate), nodedisk.FlatThreshold))
}

func predictFlatCheck(t *tally, node measuredNode, running string) {
	if node.disk.Err != nil {
		t.notSeen(node.Name, node.disk.Err)
		return
	}
	verdict, when, outcome := nodedisk.PredictFlatCheck(running, node.disk.Root, 0), ", even as it is now", "will"
	switch {
	case verdict.Refusal != "" && !verdict.Waivable:
		t.fault(Fail, node.Name, verdict.Refusal+when, freeSpace+", since no annotation turns this check off in Harvester "+running)
		return
	case verdict.Refusal == "" && node.Needs == nil:
		t.notSeen(node.Name, errNoImages)
		return
	case verdict.Refusal == "":
		verdict = nodedisk.PredictFlatCheck(running, node.disk.Root, node.Needs.Store)
		when = ", once " + node.Needs.Describe(node.Needs.Store) + " is staged"
		if !node.Needs.Exact {
			outcome = "may"
		}
	}
	// Nobody is told to turn the check off for a node that is really too full.
	next := freeSpace
	switch {
	case verdict.Refusal == "":
		t.ok()
		return
	case node.Needs != nil && node.fits():
		next = "the release fits, but Harvester " + outcome + " refuse its own Upgrade, so " + verdict.WayPast
	case node.Disk.Room > 0 && (node.Needs == nil || !node.Needs.Exact):
		next = "if exact figures show that the release fits, " + verdict.WayPast
	}
	t.fault(Warn, node.Name, verdict.Refusal+when, next)
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
