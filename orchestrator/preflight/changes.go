package preflight

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Target describes the release to upgrade to, as far as the mirror has answered.
type Target struct {
	// Mirror is the mirror's URL, without credentials.
	Mirror       string `json:"mirror"`
	Version      string `json:"version,omitempty"`
	Architecture string `json:"architecture,omitempty"`
	// Checksum is nil if the mirror does not answer.
	Checksum *api.ChecksumStatus `json:"checksum,omitempty"`
	Changes  Changes             `json:"changes"`
}

// Changes says how the release differs from the one that the cluster runs.
type Changes struct {
	// Components has the keys of the release file. From is empty where the old version is not known.
	Components []api.ComponentChange `json:"components,omitempty"`
	// ImagesCompared is false if the mirror gave no image list for the cluster's version.
	ImagesCompared bool     `json:"imagesCompared"`
	Added          []string `json:"added,omitempty"`
	Removed        []string `json:"removed,omitempty"`
	Kept           int      `json:"kept"`
}

func (c *checker) describeTarget() *Target {
	mirror := c.served()
	target := &Target{Changes: c.changes()}
	if mirror.client != nil {
		target.Mirror = mirror.client.URL()
	}
	if mirror.status != nil {
		target.Checksum = &mirror.status.Checksum
	}
	if mirror.release != nil {
		target.Version, target.Architecture = mirror.release.Version(), mirror.release.Architecture
	}
	return target
}

// readChanges leaves out what it cannot read. The checks report those failures.
func (c *checker) readChanges(ctx context.Context) Changes {
	mirror := c.served()
	if mirror.release == nil {
		return Changes{}
	}
	running, _ := c.running()
	ctx, cancel := context.WithTimeout(ctx, mirrorTimeout)
	defer cancel()
	var diff api.Diff
	compared := running != "" && mirror.client.Get(ctx, "diff?from="+url.QueryEscape(running), &diff) == nil
	changes := Changes{Components: diff.Components, ImagesCompared: compared, Added: diff.Added, Removed: diff.Removed, Kept: len(diff.Kept)}
	if len(changes.Components) > 0 {
		return changes
	}
	// The mirror knows the old components only if it serves the old release too. The cluster tells of three.
	old := map[string]string{
		"harvester":  running,
		"os":         c.reportedByNodes(func(info corev1.NodeSystemInfo) string { return info.OSImage }),
		"kubernetes": c.reportedByNodes(func(info corev1.NodeSystemInfo) string { return info.KubeletVersion }),
	}
	for _, name := range slices.Sorted(maps.Keys(mirror.release.Release)) {
		changes.Components = append(changes.Components, api.ComponentChange{Name: name, From: old[name], To: mirror.release.Release[name]})
	}
	return changes
}

// reportedByNodes joins the different values that the nodes give for a field.
func (c *checker) reportedByNodes(field func(corev1.NodeSystemInfo) string) string {
	nodes, _ := c.health.Nodes()
	values := map[string]bool{}
	for _, node := range nodes {
		values[field(node.Status.NodeInfo)] = true
	}
	delete(values, "")
	return strings.Join(slices.Sorted(maps.Keys(values)), ", ")
}
