//go:build integration

package preflight_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

type objects = []fakecluster.Object

const (
	// gone, as an object's fields, removes the object.
	gone = "gone: true"
	// credential is in a Secret and in a Setting, and must be in no report.
	credential = "c2VjcmV0LWtleQ=="

	storageRange, storagePool = `"range": "10.1.0.0/28"`, "kube-system/10.1.0.0-28"
	local                     = "fleet-local/local"
)

// baseline is a cluster on which every check passes, and has something to look at.
var baseline = healthy(3,
	object("Node", "node1", runnable), object("Node", "node2", runnable), object("Node", "node3", runnable),
	// An API server accepts no loopback endpoint. The dialer of reach sends this one to loopback.
	object("EndpointSlice", "default/kubernetes", "endpoints: [{addresses: [192.0.2.1]}]"),
	object("Secret", "fleet-local/local-kubeconfig", "data: {value: "+credential+"}"),
	machinePlan("metadata: {labels: {rke.cattle.io/machine-name: of-node1}, annotations: {rke.cattle.io/join-url: a}}, data: {plan: "+credential+"}"),
	object("Upgrade", "harvester-system/old", "metadata: {labels: {harvesterhci.io/upgradeState: Succeeded, harvesterhci.io/upgradeCleanup: Succeeded}}"),
	object("ManagedChart", "fleet-local/harvester", `status: {conditions: [{type: Ready, status: "True"}]}`),
	object("Bundle", "fleet-local/agent", "spec: {helm: {}}, status: {summary: {desiredReady: 1, ready: 1}}"),
	object("Addon", "kube-system/a", "spec: {enabled: true}, status: {status: AddonDeploySuccessful}"),
	object("Pod", "apps/web", `status: {conditions: [{type: Ready, status: "True"}]}`),
	object("VirtualMachineBackup", "apps/b", "status: {readyToUse: true}"),
	object("ScheduleVMBackup", "apps/s", "status: {suspended: true}"),
	object("VirtualMachine", "apps/vm", "spec: {template: {spec: {volumes: [{name: root}]}}}"),
	vmi(`spec: {volumes: [{name: root}]}, status: {nodeName: node1, phase: Running, conditions: [{type: LiveMigratable, status: "True"}]}`),
	volume(`spec: {numberOfReplicas: 3}, status: {state: attached, robustness: healthy,
		kubernetesStatus: {namespace: apps, pvcName: db, workloadsStatus: [{podStatus: Succeeded}, {podStatus: Running}]}}`),
	object("Volume", "longhorn-system/idle", "spec: {numberOfReplicas: 2}, status: {state: detached, robustness: unknown}"),
	object("Replica", "longhorn-system/idle-r1", "metadata: {labels: {longhornvolume: idle}}"),
	object("Replica", "longhorn-system/idle-r2", "metadata: {labels: {longhornvolume: idle}}"),
	object("Longhorn Node", "longhorn-system/node1", "spec: {evictionRequested: false, disks: {d1: {evictionRequested: false}}}"),
	backingImage("3"),
	object("InstanceManager", "longhorn-system/im1", ""),
	object("InstanceManager", "longhorn-system/im2", ""),
	object("BackingImageManager", "longhorn-system/bim1", ""),
	// The range has 14 usable addresses. Nine are excluded and two are in use, which leaves the three needed.
	setting("storage-network", `{`+storageRange+`, "exclude": ["10.1.0.8/29", "10.1.0.12/30", "10.1.0.2/31", "10.9.0.0/24"]}`),
	object("IPPool", storagePool, "spec: {allocations: {'4': {podref: a}, '5': {podref: b}}}"),
	setting("rwx-network", `{"share-storage-network": false, "network": {"range": "10.2.0.0/30"}}`),
	object("IPPool", "kube-system/10.2.0.0-30", "spec: {allocations: {'1': {podref: a}}}"),
	object("Setting", "upgrade-config", `default: '{"restoreVM": false}'`),
	setting("backup-target", `{"type": "s3", "secretAccessKey": "`+credential+`", "refreshIntervalInSeconds": 0}`),
)

func setting(name, value string) fakecluster.Object {
	return object("Setting", name, "value: '"+value+"'")
}
func machinePlan(fields string) fakecluster.Object {
	return object("Secret", "fleet-local/plan-node1", fields)
}
func runs(version string) fakecluster.Object { return setting("server-version", version) }
func vmi(fields string) fakecluster.Object {
	return object("VirtualMachineInstance", "apps/vm", fields)
}
func volume(fields string) fakecluster.Object {
	return object("Volume", "longhorn-system/pvc-1", fields)
}
func backingImage(copies string) fakecluster.Object {
	return object("BackingImage", "longhorn-system/os", "spec: {minNumberOfCopies: "+copies+"}")
}

func notReady(reason string) string {
	return `status: {conditions: [{type: Ready, status: "False", reason: ` + reason + `}]}`
}

func witness(node, taints string) fakecluster.Object {
	return object("Node", node, `metadata: {labels: {node-role.harvesterhci.io/witness: "true"}}, spec: {taints: [`+taints+`]}`)
}

// liveCase is a change to the baseline, and what one check must say of it. The cases in which a
// permission or a CRD is missing need no row, because they follow from the tables of docs/checks.md.
type liveCase struct {
	id, name string
	changes  objects
	result   preflight.Result
	// atFault is the check's objects, joined by spaces. says is part of its message, next step or details.
	atFault, says string
	// denied is a permission that the user lacks.
	denied string
	// mirror, if set, gives the run a mirror. It is handed one with which every check passes.
	mirror func(t *testing.T, good *preflight.Mirror) *preflight.Mirror
	setUp  func(*testing.T, *preflight.Cluster, *preflight.Options)
}

func when(id, name string, result preflight.Result, atFault, says string, changes ...fakecluster.Object) liveCase {
	return liveCase{id: id, name: name, changes: changes, result: result, atFault: atFault, says: says}
}

func (c liveCase) with(setUp func(*testing.T, *preflight.Cluster, *preflight.Options)) liveCase {
	c.setUp = setUp
	return c
}

func (c liveCase) from(mirror func(*testing.T, *preflight.Mirror) *preflight.Mirror) liveCase {
	c.mirror = mirror
	return c
}

func goodMirror(_ *testing.T, good *preflight.Mirror) *preflight.Mirror { return good }
func noAnswer(*testing.T, *preflight.Mirror) *preflight.Mirror          { return deadMirror }

func sampleWithSum(sha512 string) func(*testing.T, *preflight.Mirror) *preflight.Mirror {
	return func(t *testing.T, _ *preflight.Mirror) *preflight.Mirror {
		return serveMirror(t, repotest.SampleISO(), sha512)
	}
}

// hidingPrograms puts a proxy before the mirror, which forbids the list of isotool's builds.
func hidingPrograms(t *testing.T, good *preflight.Mirror) *preflight.Mirror {
	target, err := url.Parse(good.URL)
	require.NoError(t, err)
	routes := http.NewServeMux()
	routes.Handle("/", httputil.NewSingleHostReverseProxy(target))
	routes.HandleFunc("/api/v1/programs", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	proxy := httptest.NewServer(routes)
	t.Cleanup(proxy.Close)
	return &preflight.Mirror{URL: proxy.URL}
}

func patchRelease(t *testing.T, _ *preflight.Mirror) *preflight.Mirror {
	release, _ := repotest.Sample()
	return serveMirror(t, release.Dir(t), "")
}

func node2Uses(gib int) func(*testing.T, *preflight.Cluster, *preflight.Options) {
	return func(t *testing.T, cluster *preflight.Cluster, _ *preflight.Options) {
		cluster.Core = fakecluster.Kubelets(t, map[string]fakecluster.Kubelet{"node1": {}, "node2": {UsedGiB: gib}, "node3": {}})
	}
}

func (c liveCase) forbiddenTo(permission string) liveCase {
	c.denied = permission
	return c
}

const etcdTaint = `{key: node-role.kubernetes.io/etcd, value: "true", effect: NoExecute}`

var (
	noNode2, noNode3 = object("Node", "node2", gone), object("Node", "node3", gone)
	pinnedVM         = vmi("spec: {nodeSelector: {a: b}}")
	cdromVM          = vmi("spec: {domain: {devices: {disks: [{name: root, disk: {}}, {name: iso, cdrom: {}}]}}}")
	containerDiskVM  = vmi("spec: {volumes: [{name: root, containerDisk: {image: virtio}}]}")
	localDiskVM      = vmi(`status: {conditions: [{type: LiveMigratable, status: "False", reason: DisksNotLiveMigratable}]}`)
	restoreVM        = setting("upgrade-config", `{"restoreVM": true}`)
	beforeRWXSetting = object("Setting", "rwx-network", gone)
)

var liveCases = []liveCase{
	when("nodes-ready", "not ready", fail, "node2", "not ready", object("Node", "node2", notReady("KubeletNotReady"))),
	when("nodes-ready", "none is ready", fail, "node1", "not ready", object("Node", "node1", notReady("KubeletNotReady")), noNode2, noNode3).from(goodMirror),
	when("nodes-ready", "no nodes", fail, "", "no nodes", object("Node", "node1", gone), noNode2, noNode3),
	when("drain-requests", "a request", fail, "fleet-local/plan-node1", "has rke.cattle.io/post-drain", machinePlan("metadata: {annotations: {rke.cattle.io/post-drain: '{}'}}")),
	when("drain-requests", "an old answer", fail, "fleet-local/plan-node1", "has harvesterhci.io/pre-hook", machinePlan("metadata: {annotations: {harvesterhci.io/pre-hook: '{}'}}")),
	when("nodes-schedulable", "cordoned", fail, "node2", "uncordon", object("Node", "node2", "spec: {unschedulable: true}")),
	when("nodes-managed", "not managed", fail, "node2", "harvesterhci.io/managed", object("Node", "node2", `metadata: {labels: {harvesterhci.io/managed: "false"}}`)),
	when("harvester-cluster", "no managed node", fail, "", "no node has", object("Node", "node1", `metadata: {labels: {harvesterhci.io/managed: "false"}}`), noNode2, noNode3),
	when("witness-nodes", "one", pass, "", "1 witness node", witness("node3", etcdTaint)),
	when("witness-nodes", "two", fail, "node2 node3", "more than one", witness("node2", etcdTaint), witness("node3", etcdTaint)),
	when("witness-nodes", "another effect", fail, "node3", "etcd=true:NoExecute", witness("node3", `{key: node-role.kubernetes.io/etcd, value: "true", effect: NoSchedule}`)),
	when("nodes-internal-ip", "missing", preflight.Warn, "node4", "rke2.io/internal-ip", object("Node", "node4", "")),

	when("provisioning-cluster", "not ready", fail, local, "not ready", object("Cluster", local, "status: {ready: false}")),
	when("provisioning-cluster", "missing", fail, local, "does not exist", object("Cluster", local, gone)),
	when("capi-cluster", "provisioning", fail, local, `"Provisioning"`, object("CAPI Cluster", local, "status: {phase: Provisioning}")),
	when("capi-cluster", "missing", fail, local, "does not exist", object("CAPI Cluster", local, gone)),
	when("capi-cluster-paused", "paused", fail, local, "spec.paused", object("CAPI Cluster", local, "spec: {paused: true}")),
	when("capi-cluster-paused", "missing", skipped, "", "does not exist", object("CAPI Cluster", local, gone)),
	when("machines-running", "provisioning", fail, "fleet-local/of-node2", "not running", object("Machine", "fleet-local/of-node2", "status: {phase: Provisioning}")),
	when("machines-have-nodes", "no node", fail, "fleet-local/new", "no node", object("Machine", "fleet-local/new", "status: {phase: Running}")),
	when("machine-count", "a node was removed", fail, "", "2 nodes but 3 Machines", noNode3),
	when("nodes-have-machines", "no Machine", fail, "node2", "not paired", object("Machine", "fleet-local/of-node2", gone)),
	when("kubeconfig-secret", "another label", fail, "fleet-local/local-kubeconfig", "kubectl label",
		object("Secret", "fleet-local/local-kubeconfig", "metadata: {labels: {cluster.x-k8s.io/cluster-name: other}}")),
	when("kubeconfig-secret", "missing", preflight.Warn, "fleet-local/local-kubeconfig", "does not exist", object("Secret", "fleet-local/local-kubeconfig", gone)),

	when("upgrade-running", "just created", fail, "harvester-system/new", "not ended", object("Upgrade", "harvester-system/new", "")),
	when("upgrade-running", "failed", pass, "", "2 Upgrades", object("Upgrade", "harvester-system/new", "metadata: {labels: {harvesterhci.io/upgradeState: Failed}}")),
	when("upgrade-running", "a plan", fail, "UpgradePlan up", "not ended", object("UpgradePlan", "up", `status: {currentPhase: RepoCreating,
		conditions: [{type: Progressing, status: "True", reason: RepoCreating, message: m, lastTransitionTime: "2026-01-01T00:00:00Z"}]}`)),
	when("upgrade-cleanup", "pending", fail, "harvester-system/old", "cleaning up", object("Upgrade", "harvester-system/old", "metadata: {labels: {harvesterhci.io/upgradeCleanup: Pending}}")),

	when("managed-charts", "not ready", fail, "fleet-local/harvester", "not ready", object("ManagedChart", "fleet-local/harvester", notReady("Modified"))),
	when("addons", "being enabled", fail, "kube-system/a", "in transition", object("Addon", "kube-system/a", "status: {status: AddonEnabling}")),
	when("bundles", "not ready", fail, "fleet-local/agent", "not ready", object("Bundle", "fleet-local/agent", "status: {summary: {ready: 0, errApplied: 1}}")),
	when("bundles", "not of Helm", pass, "", "3 Bundles", object("Bundle", "fleet-local/plain", "status: {summary: {ready: 0}}")),
	when("harvester-bundle", "modified", fail, "fleet-local/mcc-harvester", "0 of 1", object("Bundle", "fleet-local/mcc-harvester", "status: {summary: {ready: 0, modified: 1}}")),
	when("harvester-bundle", "missing", fail, "fleet-local/mcc-harvester", "does not exist", object("Bundle", "fleet-local/mcc-harvester", gone)),
	when("pods-ready", "not ready", fail, "apps/web", "not ready", object("Pod", "apps/web", notReady("ContainersNotReady"))),
	when("pods-ready", "completed", pass, "", "1 pod", object("Pod", "apps/web", notReady("PodCompleted"))),

	when("volumes-degraded", "degraded", fail, "apps/db", "degraded", volume("status: {robustness: degraded}")),
	when("single-replica-attached", "one replica", fail, "apps/db", "in use", volume("spec: {numberOfReplicas: 1}")),
	when("single-replica-detached", "one replica", fail, "idle", "detached", object("Volume", "longhorn-system/idle", "spec: {numberOfReplicas: 1}")),
	when("volumes-healthy", "faulted", fail, "apps/db", "apps/db is faulted", volume("status: {robustness: faulted}"), noNode3),
	when("volumes-healthy", "degraded on two nodes", preflight.Warn, "apps/db", "is degraded", volume("status: {robustness: degraded}"), noNode3),
	when("volumes-healthy", "one node", skipped, "", "one node", volume("status: {robustness: degraded}"), noNode2, noNode3),
	when("volume-replicas", "one is lost", fail, "idle", "has 1 of 2 replicas", object("Replica", "longhorn-system/idle-r2", gone)),
	when("volumes-stale", "no workload", fail, "apps/db", "detach", volume("status: {kubernetesStatus: {workloadsStatus: []}}")),
	when("volumes-stale", "none runs", fail, "apps/db", "detach", volume("status: {kubernetesStatus: {workloadsStatus: [{podStatus: Succeeded}]}}")),
	when("longhorn-eviction", "a node on v1.4", fail, "node1", "on the node", runs("v1.4.3"), object("Longhorn Node", "longhorn-system/node1", "spec: {evictionRequested: true}")),
	when("longhorn-eviction", "a disk on v1.5", preflight.Warn, "node1", "on the disk d1", runs("v1.5.0-rc1"),
		object("Longhorn Node", "longhorn-system/node1", "spec: {disks: {d1: {evictionRequested: true}}}")),
	when("backing-images", "no copy", fail, "os", "minNumberOfCopies 0", backingImage("0")),
	when("backing-images", "two copies", preflight.Warn, "os", "minNumberOfCopies 2", backingImage("2")),

	when("backups", "running", fail, "apps/b", "running", object("VirtualMachineBackup", "apps/b", "status: {readyToUse: false}")),
	when("backup-schedules", "active", fail, "apps/s", "suspend", object("ScheduleVMBackup", "apps/s", "status: {suspended: false}")),
	when("backup-target", "no interval", fail, "backup-target", "refreshIntervalInSeconds", runs("v1.4.2")),
	when("backup-target", "an interval", pass, "", "300 seconds", runs("v1.4.1"), setting("backup-target", `{"type": "nfs", "refreshIntervalInSeconds": 300}`)),
	when("backup-target", "none", pass, "", "no backup target", runs("v1.4.1"), setting("backup-target", "")),
	when("backup-target", "not JSON", skipped, "", "does not hold the JSON", runs("v1.4.1"), setting("backup-target", credential)),

	when("storage-network", "just enough", pass, "", "3 of 5 addresses free, and the upgrade needs 3"),
	when("storage-network", "one short", fail, "storage-network", "2 of 5", object("IPPool", storagePool, "spec: {allocations: {'6': {podref: c}}}")),
	when("storage-network", "shared", fail, "storage-network", "needs 4", setting("rwx-network", `{"share-storage-network": true}`)),
	when("storage-network", "shared before v1.8", fail, "storage-network", "needs 4", beforeRWXSetting,
		object("Longhorn Setting", "longhorn-system/storage-network-for-rwx-volume-enabled", `value: "true"`)),
	when("storage-network", "forbidden before v1.8", skipped, "", "get settings.longhorn.io in the namespace longhorn-system", beforeRWXSetting).forbiddenTo("get settings.longhorn.io"),
	when("storage-network", "shared but not set", fail, "storage-network", "is empty", setting("rwx-network", `{"share-storage-network": true}`), setting("storage-network", "")),
	when("storage-network", "not set", skipped, "", "no storage network", setting("storage-network", "")),
	when("storage-network", "no pool", preflight.Warn, "storage-network", "not counted", object("IPPool", storagePool, gone)),
	when("storage-network", "no range", fail, "storage-network", "not an IPv4 range", setting("storage-network", `{"vlan": 7}`)),
	when("rwx-network", "full", fail, "rwx-network", "0 of 2", object("IPPool", "kube-system/10.2.0.0-30", "spec: {allocations: {'2': {podref: b}}}")),
	when("rwx-network", "before v1.8", skipped, "", "no separate network", beforeRWXSetting),

	when("vm-migration", "pinned", fail, "apps/vm", "apps/vm has a node selector", pinnedVM),
	when("vm-migration", "restored by the Setting", skipped, "", "started again", pinnedVM, restoreVM),
	when("vm-migration", "v1.5 does not heed the Setting", fail, "apps/vm", "stop them", pinnedVM, restoreVM, runs("v1.5.2")),
	when("vm-migration", "a plan overrides the Setting", fail, "apps/vm", "stop them", pinnedVM, restoreVM).
		with(func(_ *testing.T, _ *preflight.Cluster, options *preflight.Options) { options.RestoreVMs = new(false) }),
	when("vm-hotplug", "pending", fail, "apps/vm", "hot-plugged", object("VirtualMachine", "apps/vm", "status: {volumeRequests: [{addVolumeOptions: {name: x}}]}")),
	when("vm-media", "a CD-ROM on v1.7", fail, "apps/vm", "CD-ROM", cdromVM),
	when("vm-media", "a container disk on v1.7", fail, "apps/vm", "container disk", containerDiskVM),
	when("vm-media", "a CD-ROM on v1.8", preflight.Warn, "apps/vm", "CD-ROM", cdromVM, runs("v1.8.0")),
	when("vm-media", "a container disk on v1.8", pass, "", "1 VM", containerDiskVM, runs("v1.8.0")),
	when("vm-live-migratable", "a local disk, even if restored", fail, "apps/vm", "DisksNotLiveMigratable", localDiskVM, restoreVM),
	when("vm-live-migratable", "a vGPU", fail, "apps/vm", "has a vGPU", vmi("spec: {domain: {devices: {gpus: [{name: g}]}}}")),
	when("vm-live-migratable", "the upgrade stops it", pass, "", "1 running VM", localDiskVM, pinnedVM),
	when("vm-stops", "restored", preflight.Warn, "apps/vm", "has a node selector", pinnedVM, restoreVM),
	when("vm-stops", "one node", preflight.Warn, "apps/vm", "the only node", noNode2, noNode3),
	when("vm-stops", "a CD-ROM on the way to v1.7", preflight.Warn, "apps/vm", "CD-ROM", cdromVM, runs("v1.6.1")),
	when("vm-stops", "a CD-ROM on the way to v1.8", pass, "", "1 running VM", cdromVM),
	when("vm-stops", "a CD-ROM on the way to a patch of v1.7", preflight.Warn, "apps/vm", "CD-ROM", cdromVM, runs("v1.7.0")).from(patchRelease),

	when("certificates", "expires soon", fail, "192.0.2.1:6443", "rotate").with(func(t *testing.T, cluster *preflight.Cluster, _ *preflight.Options) {
		cluster.Dial = fakecluster.APIServers(t, map[string]int{"192.0.2.1": 6})
	}),
	when("version", "too old", fail, "", "v1.7.0", runs("v1.7.0")),
	when("disk", "nearly full", preflight.Warn, "node2", "13 GiB").with(node2Uses(80)),
	when("disk", "forbidden without a mirror", skipped, "", "get nodes/proxy").forbiddenTo("get nodes/proxy"),

	when("version", "too old for the release", fail, "", "older than v1.7.0", runs("v1.6.1")).from(goodMirror),
	when("version", "no release", skipped, "", "see the check mirror").from(noAnswer),
	when("architecture", "another", fail, "node2", "node2 is arm64", object("Node", "node2", "status: {nodeInfo: {architecture: arm64}}")).from(goodMirror),
	when("disk", "no room for the release", fail, "node2", "needs at most").from(goodMirror).with(node2Uses(85)),
	when("harvester-disk-check", "an annotation helps", preflight.Warn, "node2", "skipGarbageCollectionThresholdCheck").from(goodMirror).with(node2Uses(80)),
	when("harvester-disk-check", "none helps on v1.4", fail, "node2", "no annotation", runs("v1.4.3")).from(goodMirror).with(node2Uses(80)),
	when("mirror", "no answer", fail, "", "connection refused").from(noAnswer),
	when("mirror", "its programs are hidden", skipped, "", "did not list its builds").from(hidingPrograms),
	when("iso-checksum", "another", fail, "", "download the ISO again").from(sampleWithSum(strings.Repeat("a", 128))),
	when("iso-checksum", "none was given", preflight.Warn, "", "--sha512").from(sampleWithSum("")),
	when("iso-checksum", "no answer", skipped, "", "see the check mirror").from(noAnswer),
	when("workload-images", "a user's own", preflight.Warn, "example.test/shop:1", "Pod apps/web",
		object("Pod", "apps/web", "spec: {containers: [{name: main, image: 'example.test/shop:1'}]}")).from(goodMirror),
	when("workload-images", "no answer", skipped, "", "see the check mirror").from(noAnswer),
}
