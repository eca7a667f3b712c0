//go:build linux

package node

import (
	"context"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/ledger"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/transfer"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Audit lists the release's images that the node lacks or holds incomplete, and our pins that
// were lost or have outlived their release. With a host root it looks at the staged archives too.
// It does not hash layers or archives, and its result says so.
func (n *Node) Audit(ctx context.Context, repo Repo) (api.AuditResult, error) {
	return n.audit(ctx, repo, false)
}

// DeepAudit is an Audit that also hashes every layer and staged archive that the release relies on.
func (n *Node) DeepAudit(ctx context.Context, repo Repo) (api.AuditResult, error) {
	return n.audit(ctx, repo, true)
}

func (n *Node) audit(ctx context.Context, repo Repo, deep bool) (api.AuditResult, error) {
	release, wanted, err := readRelease(ctx, repo)
	if err != nil {
		return api.AuditResult{}, err
	}
	survey := n.newSurvey(release, wanted, transfer.NewDownloader(repo, new(transfer.Meter), 0), deep)
	state, staging, err := survey.look(ctx)
	if err != nil {
		return api.AuditResult{}, err
	}
	result := preload.Audit(wanted, state.Inventory)
	result.LayersHashed, result.ArchivesChecked = deep, n.hostRoot != ""
	result.LostPins, result.OutlivedPins = ledger.Pins(state, survey.target)
	missing, damaged := staging.Faults()
	// Harvester deletes RKE2's archives once it has upgraded the node.
	if !ledger.Reached(survey.target.NodeRelease, release.Version()) {
		result.MissingArchives = missing
	}
	result.DamagedArchives = damaged
	for _, name := range damaged {
		result.Faults = append(result.Faults, api.AuditFault{Name: name, State: api.ImageDifferent, Detail: "this staged file is damaged, or is not the release's"})
	}
	return result, nil
}
