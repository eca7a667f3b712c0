// Package preflight checks the nodes' disks and the API servers' certificates before an
// upgrade changes anything.
package preflight

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
)

// DefaultThreshold is the disk use, in percent, above which a kubelet removes unused
// images unless it is configured otherwise.
const DefaultThreshold = 85

const (
	// flatEstimate is what Harvester assumes that any release adds to a node.
	flatEstimate   = 13 << 30
	kubeletTimeout = 30 * time.Second
	parallelProbes = 16
)

// Disk is a node's image file system as its kubelet reports it.
type Disk struct {
	Node           string
	Used, Capacity uint64
	// Threshold is the kubelet's imageGCHighThresholdPercent.
	Threshold int
}

// Warning is non-empty when Harvester's flat estimate does not fit. It is no verdict:
// that comes from a dry run with the release's real sizes.
func (d Disk) Warning() string {
	percent := float64(d.Used+flatEstimate) / float64(d.Capacity) * 100
	if percent <= float64(d.Threshold) {
		return ""
	}
	return fmt.Sprintf("%s would be %.0f%% full with %s more, above its image collection threshold of %d%%",
		d.Node, percent, humanize.IBytes(flatEstimate), d.Threshold)
}

// ReadDisks asks each node's kubelet, through the API server's core client.
func ReadDisks(ctx context.Context, core rest.Interface, nodes []string) ([]Disk, error) {
	disks := make([]Disk, len(nodes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelProbes)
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

func readDisk(ctx context.Context, core rest.Interface, node string) (Disk, error) {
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
		return Disk{}, err
	}
	fs := stats.Node.FS
	if fs.Used == nil || fs.Available == nil || fs.Capacity == nil || *fs.Capacity == 0 {
		return Disk{}, errors.New("/stats/summary lacks the sizes of the node's file system")
	}
	var config struct {
		Kubelet struct {
			Threshold int `json:"imageGCHighThresholdPercent"`
		} `json:"kubeletconfig"`
	}
	config.Kubelet.Threshold = DefaultThreshold
	err := askKubelet(ctx, core, node, "configz", &config)
	return Disk{Node: node, Used: *fs.Used, Capacity: *fs.Capacity, Threshold: config.Kubelet.Threshold}, err
}

func askKubelet(ctx context.Context, core rest.Interface, node, path string, answer any) error {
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
