package preload

import (
	"io/fs"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/diskspace"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/imageplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// MaxCleanupListSize bounds a saved cleanup list.
//
// Deprecated: ParseCleanupList applies the limit itself and fails with metadata.ErrTooLarge.
const MaxCleanupListSize = maxCleanupListSize

// MaxWorkloadsSize bounds a dump of workloads.
//
// Deprecated: ParseWorkloads applies the limit itself and fails with metadata.ErrTooLarge.
const MaxWorkloadsSize = 64 << 20

// Side is the former name of ImageSet.
//
// Deprecated: Use ImageSet.
type Side = ImageSet

// ReleaseSide is the former name of ReleaseImageSet.
//
// Deprecated: Use ReleaseImageSet.
func ReleaseSide(release api.Release) (ImageSet, error) { return ReleaseImageSet(release) }

// PreviousSide is the former name of PreviousImageSet.
//
// Deprecated: Use PreviousImageSet.
func PreviousSide(release api.Release, from string, iso fs.FS) (ImageSet, error) {
	return PreviousImageSet(release, from, iso)
}

// Sweep is the former name of NodeCleanup.
//
// Deprecated: Use NodeCleanup.
type Sweep = NodeCleanup

// NewSweep is the former name of DecideCleanup.
//
// Deprecated: Use DecideCleanup.
func NewSweep(list api.Cleanup, inv Inventory, keep []string) (NodeCleanup, error) {
	return DecideCleanup(list, inv, keep)
}

// Step is the planner's record of the work for one image name.
//
// Deprecated: Use Plan.Images, which gives each image's state and the bytes to fetch for it.
type Step imageplan.Step

// Manifest returns the repo's manifest that lists exactly the step's layers, if there is one.
func (s Step) Manifest() (ocispec.Descriptor, bool) { return imageplan.Step(s).Manifest() }

// LikelyToRun picks the images whose repositories have a container on the node.
//
// Deprecated: Use a dry run of node.Node.Preload, whose Disk counts the unpacking of these images.
func LikelyToRun(images []api.Image, inv Inventory) []api.Image {
	return diskspace.LikelyToRun(images, inv.NamesInUse())
}

// JudgeDisk fills in Needed, PercentAfter, Fits and ToFree from the other fields.
//
// Deprecated: Use a dry run of node.Node.Preload, whose Disk has these fields filled in.
func JudgeDisk(disk api.Disk) api.Disk { return diskspace.Judge(disk) }
