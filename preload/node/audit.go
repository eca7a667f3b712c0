//go:build linux

package node

import (
	"context"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// Audit lists the release's images that the node lacks or holds incomplete.
func (n *Node) Audit(ctx context.Context, repo Repo) (api.AuditResult, error) {
	_, wanted, err := readRelease(ctx, repo)
	if err != nil {
		return api.AuditResult{}, err
	}
	state, err := n.store.Scan(ctx, wanted.Images)
	if err != nil {
		return api.AuditResult{}, err
	}
	return preload.Audit(wanted, state.Inventory), nil
}
