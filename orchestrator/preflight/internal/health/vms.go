package health

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

func (c *Checker) vmMigration(context.Context) finding.Check {
	nodes, err := c.Nodes()
	if err != nil {
		return finding.Unreadable(err)
	}
	workers := nodes.Workers()
	if reason := c.whyVMsMayStop(workers); reason != "" {
		return finding.Skipped(reason)
	}
	return rule[harvester.VMI]{
		noun: "VM", name: harvester.VMI.Key,
		atFault: func(vmi harvester.VMI) bool { return !canMigrate(vmi, workers) },
		problem: "VMs cannot migrate", next: "stop them",
	}.apply(c.vmis())
}

func (c *Checker) vmHotplug(ctx context.Context) finding.Check {
	nodes, err := c.Nodes()
	if err != nil {
		return finding.Unreadable(err)
	}
	if reason := c.whyVMsMayStop(nodes.Workers()); reason != "" {
		return finding.Skipped(reason)
	}
	vmis, err := c.vmis()
	if err != nil && !errors.Is(err, harvester.ErrNotInstalled) {
		return finding.Unreadable(err)
	}
	attached := map[string][]harvester.VMVolume{}
	for _, vmi := range vmis {
		if vmi.Status.Phase == "Running" {
			attached[vmi.Key()] = vmi.Spec.Volumes
		}
	}
	return rule[harvester.VM]{
		noun: "VM", name: harvester.VM.Key,
		atFault: func(vm harvester.VM) bool { return hasUnsavedHotplug(vm, attached[vm.Key()]) },
		problem: "VMs have hot-plugged volumes that are pending or missing from their template", next: "finish adding those volumes, or remove them",
	}.apply(harvester.VMs.ListStrict(ctx, c.reader))
}

// whyVMsMayStop says why the operator already expects a drain to stop VMs. It is empty if VMs
// must be able to migrate.
func (c *Checker) whyVMsMayStop(workers harvester.Nodes) string {
	switch {
	case c.options.RestoreVMs:
		return "VMs that cannot migrate will be stopped and started again"
	case len(workers) <= 1:
		return "VMs have no other node to migrate to, so they will be stopped"
	}
	return ""
}

func canMigrate(vmi harvester.VMI, workers harvester.Nodes) bool {
	if len(vmi.Spec.NodeSelector) > 0 || len(vmi.Spec.Domain.Devices.HostDevices) > 0 {
		return false
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: corev1.PodSpec{Affinity: vmi.Spec.Affinity}})
	return slices.ContainsFunc(workers, func(node corev1.Node) bool {
		// The error is ignored because the scheduler also treats an invalid affinity as no match.
		matches, _ := affinity.Match(&node)
		return matches && node.Name != vmi.Status.NodeName && !node.Spec.Unschedulable
	})
}

func hasUnsavedHotplug(vm harvester.VM, attached []harvester.VMVolume) bool {
	return len(vm.Status.VolumeRequests) > 0 || slices.ContainsFunc(attached, func(volume harvester.VMVolume) bool {
		saved := slices.ContainsFunc(vm.Spec.Template.Spec.Volumes, func(v harvester.VMVolume) bool { return v.Name == volume.Name })
		return volume.Hotpluggable() && !saved
	})
}
