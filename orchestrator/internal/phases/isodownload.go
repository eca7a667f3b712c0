package phases

import (
	"cmp"
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/admission"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planrepo"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// ISODownload makes the ISO available to the repo, and verifies its checksum. Harvester's
// importer does not verify it.
type ISODownload struct {
	Client   client.Client
	State    *planstate.State
	Build    manifests.Builder
	ISO      planrepo.ISOAccess
	Runner   jobs.Runner
	Progress *jobs.Progress
}

// Run is the work of the phase ISODownloading.
func (d ISODownload) Run(ctx context.Context) error {
	version := d.State.Plan.Status.Version
	if d.State.Checkpoint.Stream {
		// A streamed ISO is hashed even without a checksum, because the repo needs its ETag or date.
		return d.hash(ctx, version.Checksum)
	}
	image, err := d.awaitImport(ctx)
	if err != nil {
		return err
	}
	d.State.Checkpoint.ISOSize = image.Status.Size
	sum := image.Spec.Checksum
	if version != nil {
		sum = version.Checksum
	}
	if sum == "" {
		return d.State.SaveMetadata(ctx)
	}
	return d.hash(ctx, sum)
}

// awaitImport returns the VirtualMachineImage once it holds the ISO.
func (d ISODownload) awaitImport(ctx context.Context) (*harvester.Image, error) {
	image, err := d.image(ctx)
	if err != nil {
		return nil, err
	}
	d.State.Plan.Status.ISOImageID = image.Name
	imported, gaveUp := image.Status.Conditions.Get("Imported"), image.Status.Conditions.Get("RetryLimitExceeded")
	switch {
	case imported.Status == "True":
		return image, nil
	case imported.Status == "False" || gaveUp.Status == "True":
		return nil, upgradeplan.ISODownloadFailed.Errorf("VirtualMachineImage %s: %s; check that the cluster can reach the ISO's URL",
			image.Name, cmp.Or(gaveUp.Message, imported.Message, gaveUp.Reason, imported.Reason, "the import failed"))
	}
	return nil, planstate.WaitFor("Harvester to download the ISO: %d%%", image.Status.Progress)
}

// image returns the VirtualMachineImage that the user supplied, or else the plan's own,
// which it creates.
func (d ISODownload) image(ctx context.Context) (*harvester.Image, error) {
	if name := d.State.Plan.Spec.ImageName(); name != "" {
		return admission.SuppliedImage(ctx, d.Client, name)
	}
	wanted := d.Build.ISOImage()
	image, err := harvester.Images.Find(ctx, d.Client, wanted.Name)
	if err != nil {
		return nil, err
	}
	if image == nil {
		encoded, err := harvester.Images.Encode(wanted)
		if err != nil {
			return nil, err
		}
		if err := kube.CreateIfMissing(ctx, d.Client, encoded); err != nil {
			return nil, err
		}
		return nil, planstate.WaitFor("Harvester to download the ISO")
	}
	if !d.State.Owns(image) {
		return nil, planstate.WaitFor("VirtualMachineImage %s, which is not this plan's, to be deleted", image.Name)
	}
	if err := image.CheckMountable(); err != nil {
		return nil, upgradeplan.InvalidPlan.Errorf("%v", err)
	}
	return image, nil
}

// hash runs the checksum Job, unless the checkpoint already holds its result.
func (d ISODownload) hash(ctx context.Context, sum string) error {
	if d.State.Checkpoint.ISOSHA512 != "" {
		return nil
	}
	source, err := d.ISO.Prepare(ctx)
	if err != nil {
		return err
	}
	run, err := d.Runner.Ensure(ctx, d.Build.ChecksumJob(source, sum))
	if err != nil {
		return err
	}
	if run.State == jobs.Running {
		d.Progress.Refresh(ctx, jobs.Runs{run})
		return planstate.WaitFor("%s", d.Progress.Describe(run, "the ISO's checksum"))
	}
	return d.recordHash(ctx, run, sum)
}

// recordHash judges the finished checksum Job, and saves its report in the checkpoint.
func (d ISODownload) recordHash(ctx context.Context, run jobs.Run, sum string) error {
	pod, err := d.Runner.FinalPod(ctx, run)
	if err != nil {
		return err
	}
	checkpoint := &d.State.Checkpoint
	report, _ := jobs.DecodeReport[api.ChecksumReport](pod)
	switch {
	case sum != "" && report.Actual != "" && !report.Matched:
		// CDI pads the file in the volume. The user can only compare the sum without the padding.
		actual := cmp.Or(report.Unpadded[checkpoint.ISOSize], report.Actual)
		return upgradeplan.ChecksumMismatch.Errorf("the ISO's SHA-512 is %s, but %s was expected; check the URL and the checksum", actual, sum)
	case run.Broken():
		diagnosis, err := d.Runner.Diagnose(ctx, run)
		if err != nil {
			return err
		}
		return upgradeplan.ISOUnreadable.Errorf("%s", diagnosis.Message)
	case checkpoint.Stream && pod == nil:
		// Only the pod's report had the ETag or date, so the Job has to run again.
		if err := d.Runner.Delete(ctx, run); err != nil {
			return err
		}
		return planstate.WaitFor("Job %s to run again, because its pod was deleted before its report was read", run.Job.Name)
	case checkpoint.Stream && report.Validator == "":
		return upgradeplan.ISOUnreadable.Errorf("Job %s reported no ETag or Last-Modified date, so a change to the ISO would go unnoticed; remove the annotation %s to download it",
			run.Job.Name, upgradeplan.AnnotationISOSource)
	}
	checkpoint.ISOSHA512, checkpoint.ISOSize = cmp.Or(report.Actual, sum), cmp.Or(report.Size, checkpoint.ISOSize)
	if checkpoint.Stream {
		checkpoint.ISOValidator = report.Validator
	}
	return d.State.SaveMetadata(ctx)
}
