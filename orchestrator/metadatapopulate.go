package orchestrator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// firstUncheckedForISO is the first release whose built-in controller is not known to
// leave the inert Upgrade alone.
const firstUncheckedForISO = "v1.10.0-0"

const repoTimeout = 10 * time.Second

// populateMetadata copies into the cluster all that later phases need of the repo.
func (p *pass) populateMetadata(ctx context.Context) error {
	var release api.Release
	if err := p.askRepo(ctx, "release", nil, &release); err != nil {
		return waitForRepo(err)
	}
	values := release.Release
	for _, key := range []string{"harvester", "os", "kubernetes"} {
		if values[key] == "" {
			return upgradeplan.ISOUnreadable.Errorf("the ISO's harvester-release.yaml has no %q; use an ISO of a Harvester release", key)
		}
	}
	if err := p.storeCleanupList(ctx); err != nil {
		return err
	}
	if p.ledger.Payload == upgradeplan.PayloadISO && metadata.CompareVersions(release.Version(), firstUncheckedForISO) >= 0 {
		p.warn(ctx, "PayloadUnchecked", fmt.Sprintf("payload iso relies on behaviour that is known up to Harvester v1.9, and this is %s", release.Version()))
	}
	p.plan.Status.ReleaseMetadata = &upgradeplan.ReleaseMetadata{
		Harvester: values["harvester"], HarvesterChart: values["harvesterChart"], OS: values["os"], Kubernetes: values["kubernetes"],
		Rancher: values["rancher"], MonitoringChart: values["monitoringChart"], MinUpgradableVersion: values["minUpgradableVersion"],
	}
	p.ledger.PayloadImage = p.build().ChoosePayloadImage(release.Version())
	p.ledger.ArchiveBytes = 0
	for _, archive := range release.Archives {
		p.ledger.ArchiveBytes += archive.Size
	}
	return p.saveMetadata(ctx)
}

// storeCleanupList saves the list now because the repo and DNS lag behind the reboots.
func (p *pass) storeCleanupList(ctx context.Context) error {
	from := p.plan.Status.PreviousVersion
	if from == "" {
		p.ledger.CleanupSkipped = "the Setting server-version was empty"
		return nil
	}
	var list api.Cleanup
	err := p.askRepo(ctx, "cleanup", url.Values{"from": {from}}, &list)
	if refusal, ok := errors.AsType[*repo.StatusError](err); ok && (refusal.Code == http.StatusNotFound || refusal.Code == http.StatusConflict) {
		p.ledger.CleanupSkipped = refusal.Message
		return nil
	}
	if err != nil {
		return waitForRepo(err)
	}
	if len(list.Remove) == 0 {
		p.ledger.CleanupSkipped = fmt.Sprintf("%s has no image to remove", from)
		return nil
	}
	encoded, err := json.Marshal(list)
	if err != nil {
		return err
	}
	return p.create(ctx, p.build().CleanupConfigMap(string(encoded)))
}

func (p *pass) askRepo(ctx context.Context, route string, query url.Values, answer any) error {
	repoClient, err := repo.NewClient(cmp.Or(p.config.RepoURL, p.build().RepoURL()), p.repoHTTP)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, repoTimeout)
	defer cancel()
	return repoClient.Get(ctx, route+"?"+query.Encode(), answer)
}

// waitForRepo treats silence as waiting: a new Service takes a moment to route.
func waitForRepo(err error) error {
	if refusal, ok := errors.AsType[*repo.StatusError](err); ok && refusal.Code != http.StatusServiceUnavailable {
		return err
	}
	return waitFor("the repo to answer: %v", err)
}
