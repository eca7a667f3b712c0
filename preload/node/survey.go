//go:build linux

package node

import (
	"context"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/internal/set"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/ledger"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/stage"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/store"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/node/internal/transfer"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// survey compares a node with a release. Audit and preload share it, so that they agree.
type survey struct {
	node       *Node
	release    api.Release
	wanted     preload.Wanted
	target     ledger.Target
	downloader *transfer.Downloader
	// hasher is nil unless layers are to be hashed.
	hasher        *store.Hasher
	soundArchives map[string]bool
}

func (n *Node) newSurvey(release api.Release, wanted preload.Wanted, downloader *transfer.Downloader, deep bool) *survey {
	// Neither verb destroys anything on the strength of the node's release, so both can do without it.
	installed, _ := n.installedRelease()
	s := &survey{node: n, release: release, wanted: wanted, target: ledgerTarget(release, installed.version), downloader: downloader}
	if deep {
		s.hasher, s.soundArchives = &store.Hasher{Meter: downloader.Meter}, map[string]bool{}
	}
	return s
}

// look reads what the node holds now. It writes nothing.
func (s *survey) look(ctx context.Context) (*store.State, *stage.Staging, error) {
	state, err := s.node.store.Scan(ctx, s.wanted.Images)
	if err != nil {
		return nil, nil, err
	}
	staging, err := stage.Plan(ctx, s.node.hostRoot, s.release, s.downloader)
	if err != nil || s.hasher == nil {
		return state, staging, err
	}
	if err := s.hasher.Hash(ctx, state, s.wanted); err != nil {
		return nil, nil, err
	}
	return state, staging, staging.Hash(ctx, s.soundArchives)
}

func ledgerTarget(release api.Release, nodeRelease string) ledger.Target {
	var names []string
	for _, archive := range release.Archives {
		names = append(names, archive.Images...)
	}
	return ledger.Target{Release: release.Version(), Names: set.Of(names), NodeRelease: nodeRelease}
}
