package health

import (
	"context"
	"slices"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight/internal/finding"
)

// vmMigration follows validator.go:611-640.
func (c *Checker) vmMigration(ctx context.Context) finding.Check {
	return c.unlessVMsMayStop(ctx, func(workers harvester.Nodes) finding.Check {
		why := func(vmi harvester.VMI) string { return whyPinned(vmi, workers) }
		return rule[harvester.VMI]{
			noun: "VM", name: harvester.VMI.Key, why: why,
			atFault: func(vmi harvester.VMI) bool { return why(vmi) != "" },
			good:    "none is tied to its node",
			problem: "VMs cannot migrate", next: "stop them",
		}.apply(c.vmis())
	})
}

// vmMedia follows virtualmachineinstance.go:59-64 of v1.7.1, by which the webhooks of v1.4.1 to v1.7
// refuse these VMs. Other releases accept them, so there it only repeats the advice of check.sh:868-875.
func (c *Checker) vmMedia(ctx context.Context) finding.Check {
	return c.unlessVMsMayStop(ctx, func(harvester.Nodes) finding.Check {
		version, err := c.release(ctx)
		if err != nil {
			return finding.Unreadable(err)
		}
		refused := version.within("v1.4.1", "v1.8.0")
		return rule[harvester.VMI]{
			noun: "VM", name: harvester.VMI.Key,
			atFault:   func(vmi harvester.VMI) bool { return hasCDROM(vmi) || refused && hasContainerDisk(vmi) },
			tolerable: func(harvester.VMI) bool { return !refused },
			good:      "none has media that hinder the upgrade",
			problem:   "VMs have a CD-ROM or a container disk", next: "eject or remove it, or stop them",
		}.apply(c.vmis())
	})
}

// vmHotplug follows validator.go:655-737.
func (c *Checker) vmHotplug(ctx context.Context) finding.Check {
	return c.unlessVMsMayStop(ctx, func(harvester.Nodes) finding.Check {
		vmis, err := c.vmis()
		if err != nil {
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
			good:    "none has an unsaved hot-plugged volume",
			problem: "VMs have hot-plugged volumes that are pending or missing from their template", next: "finish adding those volumes, or remove them",
		}.apply(harvester.VMs.ListStrict(ctx, c.reader))
	})
}

// unlessVMsMayStop runs a check of VMs, but skips it if the operator already expects a drain to
// stop them. It follows validator.go:273-285 and 617-621.
func (c *Checker) unlessVMsMayStop(ctx context.Context, check func(workers harvester.Nodes) finding.Check) finding.Check {
	nodes, err := c.Nodes()
	if err != nil {
		return finding.Unreadable(err)
	}
	restored, err := c.restoresVMs(ctx)
	switch {
	case err != nil:
		return finding.Unreadable(err)
	case restored:
		return finding.Skipped("VMs that cannot migrate will be stopped and started again")
	case len(nodes.Workers()) <= 1:
		return finding.Skipped("VMs have no other node to migrate to, so they will be stopped")
	}
	return check(nodes.Workers())
}

// restoresVMs reports whether VMs that cannot migrate are accepted, because the upgrade starts them
// again. Harvester's webhook heeds the Setting only from v1.6.
func (c *Checker) restoresVMs(ctx context.Context) (bool, error) {
	if c.options.RestoreVMs != nil {
		return *c.options.RestoreVMs, nil
	}
	version, err := c.release(ctx)
	if err != nil || version.before("v1.6.0") {
		return false, err
	}
	config, err := decodeSetting[struct {
		RestoreVM bool `json:"restoreVM"`
	}](ctx, c, "upgrade-config")
	return config.RestoreVM, err
}

func hasUnsavedHotplug(vm harvester.VM, attached []harvester.VMVolume) bool {
	return len(vm.Status.VolumeRequests) > 0 || slices.ContainsFunc(attached, func(volume harvester.VMVolume) bool {
		saved := slices.ContainsFunc(vm.Spec.Template.Spec.Volumes, func(v harvester.VMVolume) bool { return v.Name == volume.Name })
		return volume.Hotpluggable() && !saved
	})
}
