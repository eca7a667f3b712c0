package preflight

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/namelist"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

const (
	// flatEstimate is the number of bytes that Harvester assumes any release adds to a node.
	flatEstimate     = 13 << 30
	kubeletTimeout   = 30 * time.Second
	parallelKubelets = 16
)

// diskUse describes a node's file system as its kubelet reports it.
type diskUse struct {
	node           string
	used, capacity uint64
	// threshold is the kubelet's imageGCHighThresholdPercent.
	threshold int
}

// disk warns of nodes on which Harvester's flat estimate does not fit. It never fails, because
// a release often needs less than the estimate.
func (c *checker) disk(ctx context.Context) Check {
	if c.options.SkipDisk {
		return finding.Skipped("the disk check was turned off")
	}
	nodes, err := c.health.Nodes()
	if err != nil {
		return finding.Unreadable(err)
	}
	disks, err := readDisks(ctx, c.cluster.Core, nodes.Managed().Names())
	if err != nil {
		return finding.Unreadable(fmt.Errorf("read the disk use: %w", err))
	}
	if len(disks) == 0 {
		return finding.Skipped("Harvester manages no node, so no disk was measured")
	}
	estimate := humanize.IBytes(flatEstimate)
	c.report.ImageGCThresholds = map[string]int{}
	var full, details []string
	for _, disk := range disks {
		c.report.ImageGCThresholds[disk.node] = disk.threshold
		if percent := float64(disk.used+flatEstimate) / float64(disk.capacity) * 100; percent > float64(disk.threshold) {
			full = append(full, disk.node)
			details = append(details, fmt.Sprintf("%s would be %.0f%% full with %s more, above its image collection threshold of %d%%",
				disk.node, percent, estimate, disk.threshold))
		}
	}
	if len(full) > 0 {
		return Check{Result: Warn, Message: namelist.Join(details), Objects: full, Details: details, Next: "free disk space on those nodes"}
	}
	return finding.Passed("%s more fits below the image collection threshold on %s", estimate, english.Plural(len(disks), "node", ""))
}

// readDisks asks each node's kubelet, through the API server's node proxy.
func readDisks(ctx context.Context, core rest.Interface, nodes []string) ([]diskUse, error) {
	if core == nil {
		return nil, errors.New("no client of the core API group was given; set Cluster.Core")
	}
	disks := make([]diskUse, len(nodes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelKubelets)
	for i, node := range nodes {
		group.Go(func() (err error) {
			if disks[i], err = readDisk(ctx, core, node); err != nil {
				return fmt.Errorf("the kubelet of %s: %w", node, err)
			}
			return nil
		})
	}
	return disks, group.Wait()
}

func readDisk(ctx context.Context, core rest.Interface, node string) (diskUse, error) {
	var stats struct {
		Node struct {
			FS struct {
				Used      *uint64 `json:"usedBytes"`
				Capacity  *uint64 `json:"capacityBytes"`
				Available *uint64 `json:"availableBytes"`
			} `json:"fs"`
		} `json:"node"`
	}
	if err := askKubelet(ctx, core, node, "stats/summary", &stats); err != nil {
		return diskUse{}, err
	}
	fs := stats.Node.FS
	if fs.Used == nil || fs.Available == nil || fs.Capacity == nil || *fs.Capacity == 0 {
		return diskUse{}, errors.New("/stats/summary lacks the sizes of the node's file system")
	}
	var config struct {
		Kubelet struct {
			Threshold int `json:"imageGCHighThresholdPercent"`
		} `json:"kubeletconfig"`
	}
	config.Kubelet.Threshold = harvester.DefaultImageGCThreshold
	err := askKubelet(ctx, core, node, "configz", &config)
	return diskUse{node: node, used: *fs.Used, capacity: *fs.Capacity, threshold: config.Kubelet.Threshold}, err
}

func askKubelet[T any](ctx context.Context, core rest.Interface, node, path string, answer *T) error {
	ctx, cancel := context.WithTimeout(ctx, kubeletTimeout)
	defer cancel()
	body, err := core.Get().Resource("nodes").Name(node).SubResource("proxy").Suffix(path).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, answer)
	}
	if err != nil {
		return fmt.Errorf("/%s: %w", path, err)
	}
	return nil
}
