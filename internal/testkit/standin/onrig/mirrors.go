//go:build cluster

package onrig

import (
	"context"
	"path/filepath"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin/registries"
)

// applyMirrors stands in for Rancher and RKE2, which turn Setting containerd-registry into each node's
// hosts.toml files.
func (h *Harvester) applyMirrors(ctx context.Context) error {
	setting := standin.Object("harvesterhci.io/v1beta1", "Setting", "", "containerd-registry")
	if err := h.api.Get(ctx, client.ObjectKeyFromObject(setting), setting); err != nil {
		return err
	}
	value := standin.Text(setting, "value")
	if value == h.appliedMirrors {
		return nil
	}
	var harvester registries.Harvester
	if err := harvester.Apply(value); err != nil {
		return err
	}
	for _, node := range h.cluster.Nodes {
		dir := filepath.Join(h.cluster.NodeRoot(node), "var/lib/rancher/rke2/agent/etc/containerd/certs.d")
		if err := harvester.OnNodes().Hosts().Write(dir, ""); err != nil {
			return err
		}
	}
	h.appliedMirrors = value
	return nil
}
