package stage

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
)

// harvesterRepository is that of Harvester's own image, whose tag is its release.
const harvesterRepository = "docker.io/rancher/harvester:"

// previousRelease finds the release that the cluster was upgraded from. Upgrades and UpgradePlans
// record it. If they have been deleted, the images that the nodes report can still show it.
func (r *run) previousRelease(ctx context.Context) (string, error) {
	var newest time.Time
	var previous string
	// An upgrade that failed counts too: one that is tried again records the new release as previous.
	consider := func(created time.Time, version string) {
		if version != "" && !metadata.SameVersion(version, r.report.Release) && !created.Before(newest) {
			newest, previous = created, version
		}
	}
	upgrades, err := harvester.Upgrades.List(ctx, r.runner.Client)
	if err != nil {
		return "", err
	}
	for _, upgrade := range upgrades {
		consider(upgrade.CreationTimestamp.Time, upgrade.Status.PreviousVersion)
	}
	listed, err := plans.List(ctx, r.runner.Client)
	if err != nil {
		return "", err
	}
	for _, plan := range listed {
		consider(plan.CreationTimestamp.Time, plan.Status.PreviousVersion)
	}
	if previous != "" {
		return previous, nil
	}
	onNodes := slices.DeleteFunc(slices.Clone(r.release.UpgradeFrom), func(version string) bool {
		return metadata.CompareVersions(version, r.report.Release) >= 0 || !anyNodeReports(r.all, harvesterRepository+version)
	})
	if len(onNodes) != 1 {
		return "", ErrUnknownFrom
	}
	return onNodes[0], nil
}

func anyNodeReports(nodes harvester.Nodes, name string) bool {
	return slices.ContainsFunc(nodes, func(node corev1.Node) bool {
		return slices.ContainsFunc(node.Status.Images, func(image corev1.ContainerImage) bool { return slices.Contains(image.Names, name) })
	})
}
