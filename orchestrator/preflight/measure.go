package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodedisk"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// listedImages is how many images a kubelet lists in its node's status, the largest first.
const listedImages = 50

// Node is what the release takes on one node, and the room that the node has for it.
type Node struct {
	Name string `json:"name"`
	// Needs is nil if the mirror did not give the release's images.
	Needs *Needs `json:"needs,omitempty"`
	// Disk is nil if the node's kubelet did not answer.
	Disk *Disk `json:"disk,omitempty"`
}

// Needs holds what a node lacks, in bytes.
type Needs struct {
	// Exact says that the node's containerd was asked. Otherwise each figure is an upper bound, because
	// a node's status names only its 50 largest images, and neither their layers nor its archives.
	Exact bool `json:"exact"`
	// Fetch is what staging takes from the mirror, and Store what it writes to the disk.
	Fetch int64 `json:"fetch"`
	Store int64 `json:"store"`
	// Unpack is what the images take besides, once they run.
	Unpack int64 `json:"unpack"`
}

// Total is how much the node's disk use grows.
func (n Needs) Total() int64 { return n.Store + n.Unpack }

// Describe formats one of the figures, with "at most" before an upper bound.
func (n Needs) Describe(bytes int64) string {
	if n.Exact {
		return size(bytes)
	}
	return "at most " + size(bytes)
}

// Disk describes the file system that holds a node's images, in bytes.
type Disk struct {
	Capacity int64 `json:"capacity"`
	// Used is Capacity less what is available, as the kubelet counts it.
	Used int64 `json:"used"`
	// ThresholdPercent is the use above which the kubelet removes unused images, or 95 if that is lower.
	ThresholdPercent int `json:"thresholdPercent"`
	// Room is what can be added below that threshold. It is negative on a node that is past it.
	Room int64 `json:"room"`
}

func newDisk(capacity, used int64, threshold int) *Disk {
	return &Disk{Capacity: capacity, Used: used, ThresholdPercent: threshold, Room: capacity*int64(threshold)/100 - used}
}

// measuredNode is a Node and what the checks need to know besides.
type measuredNode struct {
	Node
	disk nodedisk.Reading
	// jobErr is the failure of a Job that was to give exact figures. Staging would fail likewise.
	jobErr error
	// seemsStaged marks an upper bound that is probably far too high: the node lists an image that is
	// new in the release, and its list is cut off.
	seemsStaged bool
}

func (n measuredNode) fits() bool { return n.Needs.Total() <= n.Disk.Room }

// measure describes every node. It gives an upper bound where it has no exact figures.
func (c *checker) measure(ctx context.Context) ([]measuredNode, error) {
	nodes, err := c.health.Nodes()
	if err != nil {
		return nil, err
	}
	disks, mirror := c.readKubelets(ctx, nodes), c.served()
	var dryRuns map[string]dryRun
	if c.options.OnNodes && mirror.wanted != nil {
		dryRuns = c.dryRunOnNodes(ctx, disks)
	}
	measured := make([]measuredNode, len(nodes))
	for i, node := range nodes {
		m := measuredNode{Node: Node{Name: node.Name}, disk: disks[node.Name]}
		if images := m.disk.Images; m.disk.Err == nil {
			m.Disk = newDisk(images.Capacity, images.Capacity-images.Available, nodedisk.FillLimit(m.disk.Threshold))
		}
		result, asked := dryRuns[node.Name]
		if m.jobErr = result.err; asked && result.err == nil {
			disk := result.Disk
			m.Needs = &Needs{Exact: true, Fetch: result.BytesToFetch, Store: disk.Content + disk.Staged, Unpack: disk.Unpack}
			m.Disk = newDisk(disk.Capacity, disk.Used, disk.ThresholdPercent)
		} else if mirror.wanted != nil {
			held := listedNames(&node)
			m.Needs = upperBound(*mirror.release, *mirror.wanted, held)
			m.seemsStaged = len(node.Status.Images) >= listedImages &&
				slices.ContainsFunc(c.changes().Added, func(name string) bool { return held[name] })
		}
		measured[i] = m
		c.report.Nodes = append(c.report.Nodes, m.Node)
	}
	return measured, nil
}

// readKubelets does not wait for the kubelet of a node that is not Ready.
func (c *checker) readKubelets(ctx context.Context, nodes harvester.Nodes) map[string]nodedisk.Reading {
	disks := map[string]nodedisk.Reading{}
	var ready []string
	for _, node := range nodes {
		if harvester.IsReady(&node) {
			ready = append(ready, node.Name)
		} else {
			disks[node.Name] = nodedisk.Reading{Node: node.Name, Err: errors.New(node.Name + " is not Ready")}
		}
	}
	for _, disk := range nodedisk.Read(ctx, c.cluster.Core, ready) {
		if disk.Err != nil {
			disk.Err = fmt.Errorf("read the disk use: %w", disk.Err)
		}
		disks[disk.Node] = disk
	}
	return disks
}

func listedNames(node *corev1.Node) map[string]bool {
	names := map[string]bool{}
	for _, image := range node.Status.Images {
		for _, name := range image.Names {
			if full, err := metadata.NormalizeName(name); err == nil {
				names[full] = true
			}
		}
	}
	return names
}

// upperBound plans the staging of a node that holds the named images and nothing else, and on which
// every image of the release will be unpacked.
func upperBound(release api.Release, wanted preload.Wanted, held map[string]bool) *Needs {
	inventory := preload.Inventory{Blobs: map[digest.Digest]int64{}}
	for _, image := range wanted.Images {
		if !held[image.Name] {
			continue
		}
		inventory.Blobs[image.Config.Digest] = image.Config.Size
		for _, layer := range image.Layers {
			blob := layer.Blob
			if image.Group == metadata.GroupRKE2 {
				blob = layer.Original // RKE2 imports its own archives.
			}
			inventory.Blobs[blob.Digest] = blob.Size
		}
	}
	plan := preload.NewPlan(wanted, inventory, true)
	needs := &Needs{Fetch: plan.BytesToFetch, Store: plan.BytesToStore, Unpack: preload.UnpackBytes(wanted.Images, inventory)}
	for _, archive := range release.Archives {
		if archive.Group == metadata.GroupRKE2 || archive.Group == metadata.GroupAgent {
			needs.Fetch, needs.Store = needs.Fetch+archive.Size, needs.Store+archive.Size
		}
	}
	return needs
}
