package nodedisk

import (
	"fmt"

	"github.com/Masterminds/semver/v3"
	"github.com/dustin/go-humanize"
)

// These follow checkNodes and checkDiskSpace in pkg/webhook/resources/upgrade/validator.go of
// harvester/harvester: lines 280-353 at v1.4.3, 289-360 at v1.5.0 and 376-451 at v1.8.0.
const (
	// FlatEstimate is the number of bytes that Harvester assumes any release adds to a node.
	FlatEstimate = 13 << 30
	// FlatThreshold is the disk use, in percent, above which Harvester refuses an Upgrade. It means
	// to use the kubelet's threshold, but never finds it in the kubelet's answer.
	FlatThreshold = 85
	// minFreeBeforeV15 is the free space that versions before v1.5 want as well.
	minFreeBeforeV15 = 30 << 30

	// SkipAnnotation turns the flat estimate off when it is "true".
	SkipAnnotation    = "harvesterhci.io/skipGarbageCollectionThresholdCheck"
	minFreeAnnotation = "harvesterhci.io/minFreeDiskSpaceGB"
)

// FlatVerdict is what the webhook of Harvester's own Upgrade will say of one node's disk.
type FlatVerdict struct {
	// Percent is the disk use that Harvester will compute.
	Percent float64 `json:"percent"`
	// Refusal says why it will refuse the Upgrade. It is empty if it will not.
	Refusal string `json:"refusal,omitempty"`
	// WayPast tells the operator how to get past a refusal on this version of Harvester.
	WayPast string `json:"wayPast,omitempty"`
	// Waivable says that WayPast is an annotation. Otherwise only freeing space helps.
	Waivable bool `json:"waivable,omitempty"`
}

// PredictFlatCheck predicts the disk check of a cluster that runs the given Harvester version,
// once the given number of bytes have been added to a node's root file system. Harvester adds
// FlatEstimate even to a node that already holds the release.
func PredictFlatCheck(running string, root FileSystem, added int64) FlatVerdict {
	verdict := FlatVerdict{Percent: float64(root.Used+added+FlatEstimate) / float64(root.Capacity) * 100}
	beforeV15, free := isBefore(running, "1.5.0"), max(root.Available-added, 0)
	switch {
	case verdict.Percent > FlatThreshold:
		verdict.Refusal = fmt.Sprintf("would be %.1f%% full with Harvester's flat %s more, above %d%%", verdict.Percent, humanize.IBytes(FlatEstimate), FlatThreshold)
		verdict.WayPast, verdict.Waivable = WayPastFlatCheck(running), !beforeV15
	case beforeV15 && free < minFreeBeforeV15:
		verdict.Refusal = fmt.Sprintf("would have %s free, and Harvester wants %s", humanize.IBytes(uint64(free)), humanize.IBytes(minFreeBeforeV15))
		verdict.WayPast = fmt.Sprintf("free disk space, or lower that limit with the annotation %s on the Version", minFreeAnnotation)
		verdict.Waivable = true
	}
	return verdict
}

// WayPastFlatCheck tells the operator of the given Harvester version how to get past its flat
// estimate. A development build counts as the newest version.
func WayPastFlatCheck(running string) string {
	if kind := SkipAnnotationKind(running); kind != "" {
		return fmt.Sprintf(`put the annotation %s: "true" on the %s`, SkipAnnotation, kind)
	}
	return fmt.Sprintf("free disk space, or upgrade without staging, since no annotation turns this check off in Harvester %s", running)
}

// SkipAnnotationKind returns the kind of object from which the given Harvester version reads
// SkipAnnotation, or "" if it does not know the annotation.
func SkipAnnotationKind(running string) string {
	switch {
	case isBefore(running, "1.5.0"):
		return ""
	case isBefore(running, "1.5.1"):
		return "Version"
	}
	return "Upgrade"
}

// isBefore counts a release candidate as its release.
func isBefore(running, release string) bool {
	version, err := semver.NewVersion(running)
	return err == nil && semver.New(version.Major(), version.Minor(), version.Patch(), "", "").LessThan(semver.MustParse(release))
}
