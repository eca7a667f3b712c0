//go:build cluster

package onrig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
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
	var registries struct {
		Mirrors map[string]struct{ Endpoints []string }
	}
	if err := json.Unmarshal([]byte(value), &registries); err != nil {
		return err
	}
	for registry, mirror := range registries.Mirrors {
		if registry == "*" {
			registry = "_default"
		}
		var hosts []byte
		for _, endpoint := range mirror.Endpoints {
			hosts = fmt.Appendf(hosts, "[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\n", endpoint)
		}
		for _, node := range h.cluster.Nodes {
			dir := filepath.Join(h.cluster.NodeRoot(node), "var/lib/rancher/rke2/agent/etc/containerd/certs.d", registry)
			if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, "hosts.toml"), hosts, 0o644)); err != nil {
				return err
			}
		}
	}
	h.appliedMirrors = value
	return nil
}
