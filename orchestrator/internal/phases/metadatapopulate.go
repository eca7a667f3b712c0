package phases

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planrepo"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// firstUncheckedForISO is the first release whose built-in controller is not known to
// ignore the inert Upgrade.
const firstUncheckedForISO = "v1.10.0-0"

// MetadataPopulate copies from the repo into the cluster what later phases need to know.
type MetadataPopulate struct {
	Client client.Writer
	State  *planstate.State
	Build  manifests.Builder
	Repo   planrepo.API
}

// Run is the work of the phase MetadataPopulating.
func (m MetadataPopulate) Run(ctx context.Context) error {
	release, err := m.Repo.Release(ctx)
	if err != nil {
		return err
	}
	if err := m.storeCleanupList(ctx); err != nil {
		return err
	}
	file, checkpoint := release.File, &m.State.Checkpoint
	if checkpoint.Payload == upgradeplan.PayloadISO && metadata.CompareVersions(file.Harvester(), firstUncheckedForISO) >= 0 {
		m.State.Events.Warning(ctx, "PayloadUnchecked", fmt.Sprintf("The payload iso is known to work up to Harvester v1.9, and this release is %s", file.Harvester()))
	}
	m.State.Plan.Status.ReleaseMetadata = &upgradeplan.ReleaseMetadata{
		Harvester: file.Harvester(), HarvesterChart: file.HarvesterChart(), OS: file.OS(), Kubernetes: file.Kubernetes(),
		Rancher: file.Get("rancher"), MonitoringChart: file.Get("monitoringChart"), MinUpgradableVersion: file.MinUpgradableVersion(),
	}
	checkpoint.PayloadImage, checkpoint.ArchiveBytes = m.Build.ChoosePayloadImage(file.Harvester()), release.ArchiveBytes
	return m.State.SaveMetadata(ctx)
}

// storeCleanupList saves the list in a ConfigMap. Cleanup runs right after the last reboot,
// when the repo and DNS may not be back yet.
func (m MetadataPopulate) storeCleanupList(ctx context.Context) error {
	from, checkpoint := m.State.Plan.Status.PreviousVersion, &m.State.Checkpoint
	if from == "" {
		checkpoint.CleanupSkipReason = "the Setting server-version was empty"
		return nil
	}
	list, err := m.Repo.CleanupList(ctx, from)
	if missing, ok := errors.AsType[*planrepo.NoCleanupListError](err); ok {
		checkpoint.CleanupSkipReason = missing.Message
		return nil
	}
	if err != nil {
		return err
	}
	if len(list.Remove) == 0 {
		checkpoint.CleanupSkipReason = fmt.Sprintf("%s has no image to remove", from)
		return nil
	}
	encoded, err := json.Marshal(list)
	if err != nil {
		return err
	}
	return kube.CreateIfMissing(ctx, m.Client, m.Build.CleanupConfigMap(string(encoded)))
}
