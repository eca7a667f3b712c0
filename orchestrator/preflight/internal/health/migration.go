package health

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

// Fate is what happens to a running VM when its node is upgraded.
type Fate string

const (
	// Migrate means that the VM moves to another node and keeps running.
	Migrate Fate = "migrate"
	// Stop means that the VM is stopped, by the upgrade or by the operator.
	Stop Fate = "stop"
)

// VM is a running VM, and what the upgrade means for it.
type VM struct {
	// Name is "namespace/name".
	Name string `json:"name"`
	Node string `json:"node,omitempty"`
	Fate Fate   `json:"fate"`
	// Reason says why the VM stops, in words that follow its name.
	Reason string `json:"reason,omitempty"`
}

// vmStops records the fate of every running VM, and warns of those that stop. It follows
// pkg/upgradehelper/vmlivemigratedetector/detector.go:151-173, which the new release runs on each node.
func (c *Checker) vmStops(ctx context.Context) finding.Check {
	vmis, whyStopped, err := c.runningVMs(ctx)
	for _, vmi := range vmis {
		vm := VM{Name: vmi.Key(), Node: vmi.Status.NodeName, Fate: Migrate, Reason: cmp.Or(whyStopped(vmi), whyKubeVirtRefuses(vmi))}
		if vm.Reason != "" {
			vm.Fate = Stop
		}
		c.Facts.VMs = append(c.Facts.VMs, vm)
	}
	return rule[VM]{
		noun: "running VM", name: func(vm VM) string { return vm.Name }, tolerable: always[VM],
		atFault: func(vm VM) bool { return vm.Fate == Stop },
		why:     func(vm VM) string { return vm.Reason },
		good:    "none has to stop",
		problem: "VMs will be down while their node is upgraded", next: "plan for their downtime",
	}.apply(c.Facts.VMs, err)
}

// vmLiveMigratable finds the VMs that the upgrade will not stop and KubeVirt will not move. Harvester's
// webhook accepts them, and package/upgrade/upgrade_node.sh:205-224 then waits for them to leave the node.
func (c *Checker) vmLiveMigratable(ctx context.Context) finding.Check {
	vmis, whyStopped, err := c.runningVMs(ctx)
	return rule[harvester.VMI]{
		noun: "running VM", name: harvester.VMI.Key, why: whyKubeVirtRefuses,
		atFault: func(vmi harvester.VMI) bool { return whyStopped(vmi) == "" && whyKubeVirtRefuses(vmi) != "" },
		good:    "KubeVirt can migrate each that the upgrade does not stop",
		problem: "KubeVirt cannot migrate VMs that the upgrade does not stop", next: "stop them",
	}.apply(vmis, err)
}

// runningVMs returns the VMs that have not ended, and the rule by which the upgrade stops one.
// The rule gives the reason, or an empty string for a VM that the upgrade tries to move.
func (c *Checker) runningVMs(ctx context.Context) (vmis []harvester.VMI, whyStopped func(harvester.VMI) string, err error) {
	nodes, err := c.Nodes()
	if err != nil {
		return nil, nil, err
	}
	version, err := c.release(ctx)
	if err != nil {
		return nil, nil, err
	}
	// The rule is that of the new release, and v1.8 is the first to move VMs with such media.
	mediaStop := version.before("v1.7.0")
	if c.Target != "" {
		mediaStop = release(c.Target).before("v1.8.0")
	}
	vmis, err = c.vmis()
	vmis = slices.DeleteFunc(slices.Clone(vmis), func(vmi harvester.VMI) bool { return vmi.Status.Phase == "Succeeded" || vmi.Status.Phase == "Failed" })
	workers := nodes.Workers()
	return vmis, func(vmi harvester.VMI) string {
		if mediaStop && (hasCDROM(vmi) || hasContainerDisk(vmi)) {
			return "has a CD-ROM or a container disk"
		}
		return whyPinned(vmi, workers)
	}, err
}

// whyPinned says why Harvester holds that a VM cannot leave its node, or returns an empty string.
// It follows virtualmachineinstance.go:17-61 and 103-138.
func whyPinned(vmi harvester.VMI, workers harvester.Nodes) string {
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: corev1.PodSpec{Affinity: vmi.Spec.Affinity}})
	fits := func(node corev1.Node) bool {
		// The error is ignored because the scheduler also treats an invalid affinity as no match.
		matches, _ := affinity.Match(&node)
		return matches && node.Name != vmi.Status.NodeName && !node.Spec.Unschedulable
	}
	switch {
	case len(workers) <= 1:
		return "runs on the only node that can run VMs"
	case len(vmi.Spec.NodeSelector) > 0:
		return "has a node selector"
	case len(vmi.Spec.Domain.Devices.HostDevices) > 0:
		return "has a host device"
	case !slices.ContainsFunc(workers, fits):
		return "fits no other schedulable node"
	}
	return ""
}

// whyKubeVirtRefuses says why a migration would be refused, or returns an empty string. It follows
// virtualmachineinstance.go:85-98.
func whyKubeVirtRefuses(vmi harvester.VMI) string {
	if len(vmi.Spec.Domain.Devices.GPUs) > 0 {
		return "has a vGPU"
	}
	if condition := vmi.Status.Conditions.Get("LiveMigratable"); condition.Status == "False" {
		return "is not live-migratable: " + cmp.Or(condition.Message, condition.Reason, "KubeVirt gives no reason")
	}
	return ""
}

func hasCDROM(vmi harvester.VMI) bool {
	return slices.ContainsFunc(vmi.Spec.Domain.Devices.Disks, func(disk harvester.VMDisk) bool { return disk.CDROM != nil })
}

func hasContainerDisk(vmi harvester.VMI) bool {
	return slices.ContainsFunc(vmi.Spec.Volumes, func(volume harvester.VMVolume) bool { return volume.ContainerDisk != nil })
}
