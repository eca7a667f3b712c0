package record

import (
	"context"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/roll"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// restorePatience is how long after a node's upgrade its VMs are looked for. The payload's
// restore Job waits half an hour for KubeVirt.
const restorePatience = 45 * time.Minute

// ObserveStoppedVMs adds the VMs that the payload has listed for the nodes whose script has started.
func (r *Record) ObserveStoppedVMs(ctx context.Context, reader client.Reader, plan *upgradeplan.UpgradePlan) error {
	if !plan.Status.Reached(upgradeplan.NodeUpgrading) {
		return nil
	}
	stopped, err := roll.StoppedVMs(ctx, reader, manifests.Builder{Plan: plan})
	if err != nil {
		return err
	}
	for name, vms := range stopped {
		if plan.Status.NodeState(name).Before(upgradeplan.NodePreDraining) {
			continue
		}
		for _, vm := range vms {
			r.node(name).addVM(vm)
		}
	}
	return nil
}

func (n *Node) addVM(name string) {
	if n.VMs == nil {
		n.VMs = map[string]VM{}
	}
	if _, known := n.VMs[name]; !known {
		n.VMs[name] = VM{}
	}
}

// observeRestoredVMs looks for the VMs of nodes that were upgraded lately. Before that, a VM
// that runs may be one that has not been stopped yet.
func (r *Record) observeRestoredVMs(ctx context.Context, reader client.Reader) (changed bool, err error) {
	for _, node := range r.Nodes {
		for _, name := range node.awaitedVMs() {
			running, err := IsRunning(ctx, reader, name)
			if err != nil {
				return changed, err
			}
			if running {
				node.VMs[name], changed = VM{SeenRunning: now()}, true
			}
		}
	}
	return changed, nil
}

func (n *Node) awaitedVMs() (names []string) {
	for name, vm := range n.VMs {
		if vm.SeenRunning.IsZero() && time.Since(n.UpgradedAt) < restorePatience {
			names = append(names, name)
		}
	}
	return names
}

// IsRunning reports whether the VM "namespace/name" runs.
func IsRunning(ctx context.Context, reader client.Reader, vm string) (bool, error) {
	namespace, name, _ := strings.Cut(vm, "/")
	if name == "" {
		return false, nil
	}
	instance, err := harvester.VMIs.In(namespace).Find(ctx, reader, name)
	return instance != nil && instance.Status.Phase == "Running", err
}
