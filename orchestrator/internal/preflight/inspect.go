package preflight

import (
	"context"
	"fmt"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// oldestForToolkit is the first release that the toolkit's scripts can upgrade.
const oldestForToolkit = "v1.7.1"

// Inspector runs the checks of the Initialize phase. It changes nothing.
type Inspector struct {
	Reader client.Reader
	// Core is a client of the core API group, through which kubelets are reached.
	Core rest.Interface
	Dial Dialer
}

// Findings is what the checks learned about a cluster that passed them.
type Findings struct {
	Version string
	// SingleNode is the node's name when there is exactly one.
	SingleNode string
	// Thresholds holds the image collection thresholds that differ from DefaultThreshold.
	Thresholds map[string]int
	Warnings   []string
}

// Inspect returns an *upgradeplan.Failure when the answer is no. Any other error may pass.
func (i Inspector) Inspect(ctx context.Context, plan *upgradeplan.UpgradePlan, options upgradeplan.Options) (Findings, error) {
	version, err := harvester.SettingValue(ctx, i.Reader, "server-version")
	if err != nil {
		return Findings{}, err
	}
	tooOld := !metadata.IsDevVersion(version) && metadata.CompareVersions(version, oldestForToolkit) < 0 && !metadata.SameVersion(version, oldestForToolkit)
	if tooOld && options.Payload == upgradeplan.PayloadToolkit && !plan.Spec.Forced() {
		return Findings{}, upgradeplan.NotEligible.Errorf("the cluster runs %s, and the toolkit payload needs %s or later; use Harvester's built-in upgrade to get there",
			version, oldestForToolkit)
	}
	nodes, err := harvester.ListNodes(ctx, i.Reader)
	if err != nil {
		return Findings{}, err
	}
	names := nodes.Managed().Names()
	findings := Findings{Version: version, Thresholds: map[string]int{}}
	switch len(names) {
	case 0:
		return Findings{}, upgradeplan.InvalidPlan.Errorf("no node has the label %s=true; is this a Harvester cluster?", harvester.LabelManaged)
	case 1:
		findings.SingleNode = names[0]
	}
	expiry, err := EarliestExpiry(ctx, i.Reader, i.Dial)
	if err != nil {
		return Findings{}, err
	}
	if err := expiry.Check(options.MinCertDays); err != nil {
		return Findings{}, upgradeplan.CertificatesExpiring.Errorf("%v", err)
	}
	if options.SkipDiskCheck {
		return findings, nil
	}
	disks, err := ReadDisks(ctx, i.Core, names)
	if err != nil {
		return Findings{}, fmt.Errorf("read the disk use: %w", err)
	}
	for _, disk := range disks {
		if disk.Threshold != DefaultThreshold {
			findings.Thresholds[disk.Node] = disk.Threshold
		}
		if warning := disk.Warning(); warning != "" {
			findings.Warnings = append(findings.Warnings, warning)
		}
	}
	return findings, nil
}
