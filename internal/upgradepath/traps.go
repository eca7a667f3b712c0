package upgradepath

import (
	"github.com/Masterminds/semver/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/repo/api"
)

// A reference names a commit, since Harvester renames and rewrites these pages.
const (
	docs        = "https://github.com/harvester/docs/blob/"
	overview    = docs + "009cf315a57e/docs/upgrade/automatic.md"
	guideTo140  = docs + "9c8a7ab302e8/docs/upgrade/v1-3-2-to-v1-4-0.md"
	guideTo141  = docs + "1e6150f1b382/docs/upgrade/v1-4-0-to-v1-4-1.md"
	guideTo143  = docs + "1079dc9b5044/docs/upgrade/v1-4-1-to-v1-4-3.md"
	guideTo15   = docs + "1e6150f1b382/docs/upgrade/v1-4-2-to-v1-5-2.md"
	guideTo16   = docs + "6ddadcba72d1/docs/upgrade/v1-5-x-to-v1-6-x.md"
	guideTo17   = docs + "09e0bb612c19/versioned_docs/version-v1.7/upgrade/v1-6-x-to-v1-7-x.md"
	guideIn17   = docs + "1d54c137be8a/docs/upgrade/v1-7-x-to-v1-7-y.md"
	guideTo18   = docs + "0522b88c3600/docs/upgrade/v1-7-x-to-v1-8-x.md"
	guideTo19   = docs + "b4765ced148f/docs/upgrade/v1-8-x-to-v1-9-x.md"
	allGuides   = "https://github.com/harvester/docs/tree/main/docs/upgrade"
	preCheck    = "https://github.com/harvester/upgrade-helpers/blob/main/pre-check/v1.x/check.sh"
	webhookOf14 = "https://github.com/harvester/harvester/blob/v1.4.3/pkg/webhook/resources/upgrade/validator.go"
	guard       = "https://github.com/harvester/harvester/tree/v1.8.0/pkg/upgradehelper/versionguard"
)

// knownTrap applies to a hop whose two versions meet the constraints. A prerelease counts as the
// release that it leads to.
type knownTrap struct {
	id, from, to, reference, message string
}

// knownTraps holds the problems that lose data or connectivity or that stop an upgrade, in the order of the releases.
var knownTraps = []knownTrap{
	{"not-collected", "*", "<1.4.0 || >=1.10.0", allGuides,
		"No traps have been collected for this upgrade. Read Harvester's guide to it."},

	{"backing-image-crd", "1.3.x", "1.4.0", guideTo140,
		"VM images can be corrupted. Apply Longhorn v1.7.2's BackingImage CRD before you start."},
	{"container-disk-vms", "1.3.x", "1.4.0", guideTo140,
		"A VM with a container disk may fail to migrate and hold up the drain. Stop such VMs."},
	{"longhorn-eviction", "*", "1.4.x", overview,
		"Longhorn's manager can crash if a node or disk has an eviction request. Clear those requests first."},
	{"passive-image-not-sparse", "1.4.0", "1.4.1", guideTo141,
		"On a node installed as v1.4.0 with a separate data disk, COS_STATE can fill up and corrupt the new OS image. Make passive.img sparse first."},
	{"other-default-storage-class", "1.4.0", "1.4.1", guideTo141,
		"The upgrade is refused if the default StorageClass is not harvester-longhorn. Make it the default, or turn that default off in the harvester ManagedChart."},
	{"free-space-30-gib", "1.4.x", "*", webhookOf14,
		"Each node needs 30 GiB free, and must stay under the kubelet's image threshold with 13 GiB more in use. No annotation skips the second check, and staged images count against both."},
	{"backup-target-refresh", "1.4.1 || 1.4.2", "*", preCheck,
		"Harvester's pre-check fails if a backup target has a refresh interval of 0. Set one first."},
	{"upgrade-log-images", "1.4.x", "1.4.3 || 1.5.x", guideTo15,
		"With no internet, the upgrade can stay at 0% because the nodes lack its log collectors' images. Bring those images, or point its Logging at the ones that the nodes have."},
	{"share-manager-hotfix", "1.4.3", "1.5.x", guideTo143,
		"If you use the hotfix of longhorn-share-manager v1.7.3, go back to the stock image first."},
	{"rwx-volumes-restart-vms", "*", "1.4.x || 1.5.x", guideTo15,
		"VMs with migratable RWX volumes can restart when the CSI plugin does. Until the upgrade ends, turn off Longhorn's deletion of pods whose volume detaches unexpectedly."},

	{"old-network-scripts", "1.5.x", "1.6.x", guideTo16,
		"On a node first installed as v1.2.1 or earlier, with a management VLAN of 1 or none, the upgrade can break /oem/90_custom.yaml and stay in Waiting Reboot. Rewrite its two wicked scripts as the guide shows."},
	{"secondary-management-vlans", "1.5.x", "1.6.x", guideTo16,
		"Secondary VLANs are removed from mgmt-br and mgmt-bo, so host interfaces on them lose their network. Add each to /oem/90_custom.yaml afterwards."},
	{"untagged-traffic", "<1.6.1", ">=1.6.1, <1.7.0", guideTo16,
		"Interfaces on a VLAN network stop receiving untagged frames. Make the switch ports behind such networks trunk ports."},
	{"instance-manager-pdb", "1.5.x", "1.6.x", guideTo16,
		"A node can stay in Pre-drained because of a Longhorn instance manager. Once all volumes are healthy, delete its PodDisruptionBudget."},

	{"network-manager", "1.6.x", "1.7.x", guideTo17,
		"NetworkManager replaces wicked and is set up from /oem/harvester.config alone. Put later changes to the management network or DNS into that file first. Nodes first installed as v1.1 or earlier need more steps."},
	{"dhcp-address-changes", "1.6.x", "1.7.0", guideTo17,
		"A node that uses DHCP can get another address and fail to rejoin. Use v1.7.1 or later, which keeps the DHCP client ID."},
	{"intel-nics-renamed", "1.6.x", "1.7.0 || 1.7.1", guideTo17,
		"Intel NICs with the i40e or ice driver can be renamed, which cuts the node off; v1.7.1 prevents that only for NICs outside a bond. Use v1.7.2 or later, or fix the names with ifname= kernel arguments."},
	{"fleet-pending-upgrade", "1.6.x", "1.7.x", guideTo17,
		"The upgrade can stay in Upgrading System Service with Fleet's Helm release in pending-upgrade. Roll that release back."},
	{"repo-volume-attaching", "1.7.x", "1.7.x", guideIn17,
		"A node can stay in Post-draining while the upgrade repo's volume is Attaching. Delete that volume's replica on the drained node."},
	{"all-vms-migrate", "1.6.x || 1.7.x", "1.7.x", guideIn17,
		"Upgrading KubeVirt can make every running VM migrate at once. Turn off its LiveMigrate workload update method until the upgrade ends."},

	{"small-state-partition", "1.7.x", "1.8.x", preCheck,
		"A node whose COS_STATE partition is under 15 GB gets a corrupt OS image. Check each node, and reinstall those with a smaller one first."},
	{"virt-handler-outdated", "1.7.x", "1.8.x", guideTo18,
		"Migrations can fail because KubeVirt is not ready. Delete the virt-handler pod that has no install-strategy annotations."},
	{"rwx-storage-network", "1.7.x", "1.8.x", guideTo18,
		"If RWX volumes use the storage network, a node can stay in Post-draining. Set Longhorn's endpoint-network-for-rwx-volume again, as the guide shows."},
	{"legacy-bios", "1.7.x", "1.8.x", guideTo18,
		"Booting by legacy BIOS is no longer supported. Such nodes go on working, but a later upgrade may need them reinstalled with UEFI."},

	{"importer-out-of-memory", "1.8.0", "1.9.x", guideTo19,
		"On slow storage, the pod that imports the ISO can run out of memory and then crash for ever. Raise CDI's memory limit first, or upgrade to v1.8.1 or later first."},
}

// These depend on the kind of version, not on its number.
var (
	prereleaseTarget = api.Trap{ID: "prerelease-target", Reference: guard,
		Message: "This is a prerelease. A cluster on it may only upgrade within the same x.y.z."}
	prereleaseCurrent = api.Trap{ID: "prerelease-current", Reference: guideTo17,
		Message: "Harvester's guard allows an upgrade from a release candidate to its release, but Harvester does not support it."}
	developmentBuild = api.Trap{ID: "development-build", Reference: guard,
		Message: "One side is a development build, so neither the minimum version nor any trap could be checked."}
)

func trapsOf(from, to string) []api.Trap {
	current, target := parse(from), parse(to)
	if current == nil || target == nil {
		return []api.Trap{developmentBuild}
	}
	traps := []api.Trap{}
	if isPrerelease(to) {
		traps = append(traps, prereleaseTarget)
	} else if isPrerelease(from) {
		traps = append(traps, prereleaseCurrent)
	}
	for _, trap := range knownTraps {
		if meets(current, trap.from) && meets(target, trap.to) {
			traps = append(traps, api.Trap{ID: trap.id, Message: trap.message, Reference: trap.reference})
		}
	}
	return traps
}

func meets(version *semver.Version, constraint string) bool {
	parsed, err := semver.NewConstraint(constraint)
	if err != nil {
		panic(err) // The constraints are constants, and a test matches each of them.
	}
	return parsed.Check(parse(finalOf(version)))
}
