package admission

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
)

// checkVMs refuses VMs that a drain would stop, unless the user expects that: restoreVM
// starts them again, and with one worker there is nowhere to migrate to.
func (r *review) checkVMs(ctx context.Context) error {
	workers := r.nodes.Workers()
	if r.plan.Spec.RestoresVMs() || len(workers) <= 1 {
		return nil
	}
	instances, err := harvester.VMIs.List(ctx, r.reader)
	if err != nil {
		return err
	}
	r.refuseAny(namesOf(instances, harvester.VMI.Key, func(vmi harvester.VMI) bool { return !canMigrate(vmi, workers) }),
		"VMs cannot migrate", "stop them, or set spec.restoreVM to have them stopped and started again")

	running := map[string][]harvester.VMVolume{}
	for _, vmi := range instances {
		if vmi.Status.Phase == "Running" {
			running[vmi.Key()] = vmi.Spec.Volumes
		}
	}
	vms, err := harvester.VMs.List(ctx, r.reader)
	r.refuseAny(namesOf(vms, harvester.VM.Key, func(vm harvester.VM) bool { return hasUnsavedHotplug(vm, running[vm.Key()]) }),
		"VMs have hot-plugged volumes that are pending or missing from their template", "finish or remove those volumes")
	return err
}

func canMigrate(vmi harvester.VMI, workers harvester.Nodes) bool {
	if len(vmi.Spec.NodeSelector) > 0 || len(vmi.Spec.Domain.Devices.HostDevices) > 0 {
		return false
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: corev1.PodSpec{Affinity: vmi.Spec.Affinity}})
	return slices.ContainsFunc(workers, func(node corev1.Node) bool {
		// An affinity that does not parse matches no node, for the scheduler too.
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
