// Package nodedisk asks kubelets how full their nodes' disks are, and predicts what Harvester's
// own disk check will say of them.
package nodedisk

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
)

const (
	// kubeletTimeout bounds the wait for one node's answers.
	kubeletTimeout   = 30 * time.Second
	parallelKubelets = 64
)

// FileSystem holds the sizes that a kubelet reports. Used and Available add up to less than
// Capacity where blocks are reserved for root.
type FileSystem struct {
	Capacity, Used, Available int64
}

// Reading is one kubelet's answer. If Err is set, only Node is valid.
type Reading struct {
	Node string
	// Root is the kubelet's own file system, which Harvester's check looks at.
	Root FileSystem
	// Images is the file system that holds the images. On Harvester it is the same as Root.
	Images FileSystem
	// Threshold is the disk use, in percent, above which the kubelet removes unused images.
	Threshold int
	Err       error
}

// evictionPercent is the disk use at which RKE2's kubelet evicts pods, and with them VMs.
const evictionPercent = 95

// FillLimit returns the disk use, in percent, up to which a node with this image collection threshold
// may be filled. A threshold of 100 only turns the collection off.
func FillLimit(threshold int) int { return min(threshold, evictionPercent) }

// Read asks the nodes' kubelets at the same time, through the node proxy of core, a client of the
// core API group. It returns a Reading for each node, in their order, whatever the others answer.
func Read(ctx context.Context, core rest.Interface, nodes []string) []Reading {
	readings := make([]Reading, len(nodes))
	var group errgroup.Group
	group.SetLimit(parallelKubelets)
	for i, node := range nodes {
		group.Go(func() error {
			readings[i].Node = node
			if err := readings[i].fill(ctx, core); err != nil {
				readings[i].Err = fmt.Errorf("the kubelet of %s: %w", node, err)
			}
			return nil
		})
	}
	_ = group.Wait() // Each error is in its Reading.
	return readings
}

// reportedSizes is a file system in the kubelet's /stats/summary.
type reportedSizes struct {
	Used      *int64 `json:"usedBytes"`
	Capacity  *int64 `json:"capacityBytes"`
	Available *int64 `json:"availableBytes"`
}

func (s reportedSizes) complete() (FileSystem, bool) {
	if s.Used == nil || s.Available == nil || s.Capacity == nil || *s.Capacity <= 0 {
		return FileSystem{}, false
	}
	return FileSystem{Capacity: *s.Capacity, Used: *s.Used, Available: *s.Available}, true
}

func (r *Reading) fill(ctx context.Context, core rest.Interface) error {
	if core == nil {
		return errors.New("no client of the core API group was given; set Cluster.Core")
	}
	ctx, cancel := context.WithTimeout(ctx, kubeletTimeout)
	defer cancel()
	var stats struct {
		Node struct {
			FS      reportedSizes `json:"fs"`
			Runtime struct {
				ImageFS reportedSizes `json:"imageFs"`
			} `json:"runtime"`
		} `json:"node"`
	}
	if err := askKubelet(ctx, core, r.Node, "stats/summary", &stats); err != nil {
		return err
	}
	var ok bool
	if r.Root, ok = stats.Node.FS.complete(); !ok {
		return errors.New("/stats/summary lacks the sizes of the node's file system")
	}
	if r.Images, ok = stats.Node.Runtime.ImageFS.complete(); !ok {
		r.Images = r.Root
	}
	var config struct {
		Kubelet struct {
			Threshold int `json:"imageGCHighThresholdPercent"`
		} `json:"kubeletconfig"`
	}
	config.Kubelet.Threshold = harvester.DefaultImageGCThreshold
	err := askKubelet(ctx, core, r.Node, "configz", &config)
	r.Threshold = config.Kubelet.Threshold
	return err
}

func askKubelet[T any](ctx context.Context, core rest.Interface, node, path string, answer *T) error {
	result := core.Get().Resource("nodes").Name(node).SubResource("proxy").Suffix(path).Do(ctx)
	// Unlike Raw, Error keeps the API server's own words, which name a missing permission.
	err := result.Error()
	if err == nil {
		body, _ := result.Raw()
		err = json.Unmarshal(body, answer)
	}
	if err != nil {
		return fmt.Errorf("/%s: %w", path, err)
	}
	return nil
}
