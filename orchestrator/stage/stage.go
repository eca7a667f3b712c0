package stage

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodedisk"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodejob"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// nodeTimeout bounds work that moves no images. It only ends the wait for a hung containerd.
const nodeTimeout = 30 * time.Minute

// Options configure Stage. The zero value stages every node.
type Options struct {
	Scope
	// DryRun measures each node, and changes nothing.
	DryRun bool
	// Deep hashes the layers and archives that a node holds, and replaces the damaged ones.
	Deep bool
	// Force stages a release to which Harvester would refuse to upgrade the cluster's version.
	Force bool
	// BytesPerSecond limits the transfers of each node. Zero means no limit.
	BytesPerSecond int64
}

// Stage loads and pins the release's images on the nodes, and places its RKE2 and agent archives.
// It measures every node first, and leaves out those on which the release would take the disk past
// the kubelet's threshold. It stops if an upgrade starts.
func (c *Client) Stage(ctx context.Context, options Options) (Report, error) {
	return c.call(ctx, options.Scope, options.DryRun, func(ctx context.Context, r *run) error {
		if err := guard(r.noUpgradeRuns).check(ctx); err != nil {
			return err
		}
		if err := r.checkEligible(options.Force); err != nil {
			return err
		}
		r.warnIfReleaseIsRunning()
		s := &staging{run: r, options: options, disks: map[string]nodedisk.Reading{}}
		return r.exclusively(ctx, "stage "+r.report.Release, s.stage)
	})
}

// staging is the state of one Stage.
type staging struct {
	*run
	options Options
	disks   map[string]nodedisk.Reading
	// wayPast is set if Harvester's own disk check will refuse the staged cluster.
	wayPast string
}

func (s *staging) stage(ctx context.Context) error {
	// The nodes would wait for the mirror's index too, but each on its own.
	if _, err := s.mirror.Images(ctx); err != nil {
		return &MirrorError{err}
	}
	if err := s.measure(ctx); err != nil {
		return err
	}
	s.predictHarvestersCheck()
	if !s.options.DryRun {
		if err := s.load(ctx); err != nil {
			return err
		}
	}
	if err := s.accountForOtherNodes(ctx); err != nil {
		return err
	}
	if !s.options.DryRun && s.report.verdict() == nil && !s.clusterRunsRelease() {
		s.report.NextSteps = s.nextSteps(ctx)
	}
	return nil
}

func (s *staging) preloadArgs(node string, flags ...string) []string {
	threshold := strconv.Itoa(nodedisk.FillLimit(s.disks[node].Threshold))
	return s.runner.NodeVerb(slices.Concat([]string{"preload", "--pin", "--threshold", threshold}, flags)...)
}

// measure finds what each node lacks, and whether that fits.
func (s *staging) measure(ctx context.Context) error {
	ready := slices.DeleteFunc(slices.Clone(s.chosen), func(node corev1.Node) bool { return !harvester.IsReady(&node) })
	for _, disk := range nodedisk.Read(ctx, s.runner.Core, ready.Names()) {
		s.disks[disk.Node] = disk
	}
	var nodes harvester.Nodes
	for _, node := range s.chosen {
		switch disk, asked := s.disks[node.Name]; {
		case !asked:
			s.record(NodeResult{Name: node.Name, Result: Failed, Message: nodejob.ErrNotReady.Error()})
		case disk.Err != nil:
			s.record(NodeResult{Name: node.Name, Result: Failed, Message: fmt.Sprintf("the kubelet's disk threshold is unknown: %v", disk.Err)})
		default:
			nodes = append(nodes, node)
		}
	}
	return s.onNodes(ctx, nodejob.Task{
		Name: "measure", Nodes: nodes, Timeout: nodeTimeout, Guard: s.noUpgradeRuns,
		Args: func(node string) []string { return s.preloadArgs(node, "--dry-run", "--output", "json") },
	}, judgeMeasurement)
}

func judgeMeasurement(result nodejob.Result, node *NodeResult) {
	plan, err := nodejob.DecodeOutput[api.PreloadResult](result)
	switch {
	case err != nil:
		node.Result, node.Message = Failed, err.Error()
		return
	case !plan.Disk.Measured:
		node.Result, node.Message = Failed, "the node's disk could not be measured"
	case node.Result == Refused && plan.Disk.Content+plan.Disk.Staged == 0:
		// Setting pins takes no room, and a full disk is when the kubelet collects images.
		node.Result, node.Message = OK, fmt.Sprintf("nothing to fetch, but the disk will be %.1f%% full once the release runs, past the threshold of %d%%",
			plan.Disk.PercentAfter, plan.Disk.ThresholdPercent)
	}
	node.BytesToFetch = &plan.BytesToFetch
}

// predictHarvestersCheck warns of the nodes that Harvester's flat estimate will refuse once they
// are staged, although the release fits on them.
func (s *staging) predictHarvestersCheck() {
	var refusals []string
	for _, node := range s.report.Nodes {
		if node.Result != OK || node.Report.Disk == nil {
			continue
		}
		added := node.Report.Disk.Content + node.Report.Disk.Staged
		if verdict := nodedisk.PredictFlatCheck(s.report.Running, s.disks[node.Name].Root, added); verdict.Refusal != "" {
			refusals = append(refusals, fmt.Sprintf("%s, with %s staged, %s", node.Name, humanize.IBytes(uint64(max(added, 0))), verdict.Refusal))
			s.wayPast = verdict.WayPast
		}
	}
	if len(refusals) > 0 {
		slices.Sort(refusals)
		s.warn("the release fits, but Harvester's own disk check will refuse the upgrade: %s; %s", namelist.Join(refusals), s.wayPast)
	}
}

func (s *staging) load(ctx context.Context) error {
	flags := []string{"--limit-rate", strconv.FormatInt(s.options.BytesPerSecond, 10)}
	if s.options.Deep {
		flags = append(flags, "--deep")
	}
	// There is no timeout, since a slow link can take days. isotool gives up if nothing moves.
	return s.onNodes(ctx, nodejob.Task{
		Name: "stage", Nodes: s.nodesStillOK(), Guard: s.noUpgradeRuns,
		Args: func(node string) []string { return s.preloadArgs(node, flags...) },
	}, nil)
}
