package orchestrator

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/workload"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// downloadISO gets the ISO within the repo's reach and enforces its checksum, which
// Harvester's importer does not.
func (p *pass) downloadISO(ctx context.Context) error {
	if p.ledger.Stream {
		return p.hashISO(ctx, p.plan.Status.Version.Checksum)
	}
	image, err := p.awaitImage(ctx)
	if err != nil {
		return err
	}
	p.ledger.ISOSize = image.Status.Size
	sum := image.Spec.Checksum
	if version := p.plan.Status.Version; version != nil {
		sum = version.Checksum
	}
	if sum == "" {
		return p.saveMetadata(ctx)
	}
	return p.hashISO(ctx, sum)
}

// awaitImage returns the imported VirtualMachineImage. One that the user supplied is
// only watched.
func (p *pass) awaitImage(ctx context.Context) (*harvester.Image, error) {
	name := p.plan.Spec.ImageName()
	supplied := name != ""
	if !supplied {
		name = p.build().ISOImage().Name
	}
	if strings.Contains(name, "/") {
		return nil, upgradeplan.InvalidPlan.Errorf("spec.image %q must be the bare name of a VirtualMachineImage in %s", name, harvester.Namespace)
	}
	image, err := harvester.Images.Find(ctx, p.live, name)
	switch {
	case err != nil:
		return nil, err
	case image == nil && supplied:
		return nil, upgradeplan.InvalidPlan.Errorf("VirtualMachineImage %s does not exist in %s; upload the ISO first", name, harvester.Namespace)
	case image == nil:
		encoded, err := harvester.Images.Encode(p.build().ISOImage())
		if err != nil {
			return nil, err
		}
		return nil, cmp.Or(p.create(ctx, encoded), waitFor("Harvester to download the ISO"))
	case !supplied && !p.owns(image):
		return nil, waitFor("VirtualMachineImage %s, which is not this plan's, to be deleted", name)
	}
	if err := image.CheckMountable(); err != nil {
		return nil, upgradeplan.InvalidPlan.Errorf("%v", err)
	}
	p.plan.Status.ISOImageID = name
	imported, gaveUp := image.Status.Conditions.Get("Imported"), image.Status.Conditions.Get("RetryLimitExceeded")
	switch {
	case imported.Status == "True":
		return image, nil
	case imported.Status == "False" || gaveUp.Status == "True":
		return nil, upgradeplan.ISODownloadFailed.Errorf("VirtualMachineImage %s: %s; check that the cluster can reach the ISO's URL",
			name, cmp.Or(gaveUp.Message, imported.Message, gaveUp.Reason, imported.Reason, "the import failed"))
	}
	return nil, waitFor("Harvester to download the ISO: %d%%", image.Status.Progress)
}

// hashISO runs once for each plan. A streamed ISO is hashed even without a sum, to learn
// the validator to which the repo is held.
func (p *pass) hashISO(ctx context.Context, sum string) error {
	if p.ledger.ISOSHA512 != "" {
		return nil
	}
	source, err := p.isoSource(ctx)
	if err != nil {
		return err
	}
	t, err := p.runJob(ctx, "", p.build().ChecksumJob(source, sum))
	if err != nil {
		return err
	}
	if t.state == jobRunning {
		p.refreshProgress(ctx, tasks{t})
		return waitFor("%s", p.describe(t, "the ISO's checksum"))
	}
	report, _ := decodeReport[api.ChecksumReport](p.finalPod(ctx, t))
	switch {
	case sum != "" && report.Actual != "" && !report.Matched:
		// CDI pads the volume's file, and the sum of that would match nothing that the user has.
		actual := cmp.Or(report.Unpadded[p.ledger.ISOSize], report.Actual)
		return upgradeplan.ChecksumMismatch.Errorf("the ISO's SHA-512 is %s, but %s was expected; check the URL and the checksum", actual, sum)
	case t.broken():
		return upgradeplan.ISOUnreadable.Errorf("%s", p.diagnose(ctx, t).message)
	case p.ledger.Stream && report.Validator == "":
		return upgradeplan.ISOUnreadable.Errorf("Job %s reported no ETag or Last-Modified date, so a change to the ISO would go unnoticed; remove the annotation %s to download it",
			t.job.Name, upgradeplan.AnnotationISOSource)
	}
	p.ledger.ISOSHA512, p.ledger.ISOSize = cmp.Or(report.Actual, sum), cmp.Or(report.Size, p.ledger.ISOSize)
	if p.ledger.Stream {
		p.ledger.ISOValidator = report.Validator
	}
	return p.saveMetadata(ctx)
}

// isoSource says how pods reach the ISO, and stores the certificates that they need.
func (p *pass) isoSource(ctx context.Context) (workload.Source, error) {
	if !p.ledger.Stream {
		return workload.Source{Claim: p.plan.Status.ISOImageID}, nil
	}
	source := workload.Source{URL: p.plan.Status.Version.URL}
	proxy, err := harvester.SettingValue(ctx, p.live, "http-proxy")
	if err != nil {
		return source, err
	}
	if proxy != "" && json.Unmarshal([]byte(proxy), &source.Proxy) != nil {
		return source, upgradeplan.InvalidPlan.Errorf("the Setting http-proxy is not valid JSON; correct it and create a new plan")
	}
	ca, err := harvester.SettingValue(ctx, p.live, "additional-ca")
	if source.CA = strings.TrimSpace(ca); err != nil || source.CA == "" {
		return source, err
	}
	return source, p.create(ctx, p.build().CAConfigMap(source))
}
