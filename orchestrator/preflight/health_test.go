package preflight_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
)

const pass, fail, skipped = preflight.Pass, preflight.Fail, preflight.Skipped

// healthCase is a cluster, and what one check must say of it.
type healthCase struct {
	id, name string
	cluster  []fakecluster.Object
	result   preflight.Result
	// atFault is the check's objects, joined by spaces.
	atFault string
}

func runHealthCases(t *testing.T, options preflight.Options, cases []healthCase) {
	for _, c := range cases {
		t.Run(c.id+"/"+c.name, func(t *testing.T) {
			check := find(t, preflight.Run(t.Context(), preflight.Cluster{Reader: fakecluster.New(t, c.cluster...)}, options, preflight.Health), c.id)
			assert.Equal(t, c.result, check.Result, check.Message)
			assert.Equal(t, c.atFault, strings.Join(check.Objects, " "))
			assert.Contains(t, check.Message, c.atFault)
			assert.Equal(t, c.result == fail, check.Next != "", "a failure, and nothing else, has a next step")
			assert.NoError(t, check.Err)
		})
	}
}

func TestNodeChecks(t *testing.T) {
	node2 := func(fields string) []fakecluster.Object { return healthy(3, object("Node", "node2", fields)) }
	runHealthCases(t, usualOptions, []healthCase{
		{"nodes-ready", "not ready", node2(`status: {conditions: [{type: Ready, status: "False"}]}`), fail, "node2"},
		{"nodes-ready", "unknown", node2(`status: {conditions: [{type: Ready, status: Unknown}]}`), fail, "node2"},
		{"nodes-ready", "no Ready condition", node2(`status: {conditions: [{type: DiskPressure, status: "True"}]}`), fail, "node2"},
		{"nodes-ready", "no nodes", healthy(0), fail, ""},
		{"nodes-schedulable", "cordoned", node2("spec: {unschedulable: true}"), fail, "node2"},
		{"nodes-managed", "not managed", node2(`metadata: {labels: {harvesterhci.io/managed: "false"}}`), fail, "node2"},
	})
}

func TestProvisioningChecks(t *testing.T) {
	const key = "fleet-local/of-node2"
	machine := func(fields string) []fakecluster.Object { return healthy(3, object("Machine", key, fields)) }
	noMachines := fakecluster.Without(healthy(1), "Machine")
	runHealthCases(t, usualOptions, []healthCase{
		{"provisioning-cluster", "missing", fakecluster.Without(healthy(3), "Cluster"), fail, "fleet-local/local"},
		{"provisioning-cluster", "not ready", healthy(3, object("Cluster", "fleet-local/local", "status: {ready: false}")), fail, "fleet-local/local"},
		{"machines-running", "provisioning", machine("status: {phase: Provisioning}"), fail, key},
		{"machines-running", "none", noMachines, skipped, ""},
		{"machines-have-nodes", "no node", machine("status: {nodeRef: {name: ''}}"), fail, key},
		{"machine-count", "too few", noMachines, fail, ""},
		{"machine-count", "too many", healthy(1, object("Machine", "fleet-local/left-over", "")), fail, ""},
		{"nodes-have-machines", "another node's Machine", healthy(3, object("Node", "node2", "metadata: {annotations: {cluster.x-k8s.io/machine: of-node1}}")), fail, "node2"},
		{"nodes-have-machines", "no Machine", noMachines, fail, "node1"},
	})
}

// Rancher serves only v1beta1 of the Cluster API before v2.14.
func TestTheOlderClusterAPIIsRead(t *testing.T) {
	const old = "apiVersion: cluster.x-k8s.io/v1beta1"
	cluster := fakecluster.New(t, healthy(1, object("Machine", "fleet-local/of-node1", old), object("CAPI Cluster", "fleet-local/local", old))...)
	const newer = "cluster.x-k8s.io/v1beta2"
	reader := interceptor.NewClient(cluster, interceptor.Funcs{
		Get: func(ctx context.Context, _ client.WithWatch, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
			if object.GetObjectKind().GroupVersionKind().GroupVersion().String() == newer {
				return &meta.NoKindMatchError{}
			}
			return cluster.Get(ctx, key, object, options...)
		},
		List: func(ctx context.Context, _ client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			if list.GetObjectKind().GroupVersionKind().GroupVersion().String() == newer {
				return &meta.NoKindMatchError{}
			}
			return cluster.List(ctx, list, options...)
		},
	})
	report := preflight.Run(t.Context(), preflight.Cluster{Reader: reader}, usualOptions, preflight.Health)
	assert.Contains(t, idsWith(report, pass), "capi-cluster machines-running machines-have-nodes machine-count nodes-have-machines")
}

func TestVolumeChecks(t *testing.T) {
	volume := func(nodes int, replicas, status string) []fakecluster.Object {
		return healthy(nodes, object("Volume", "longhorn-system/pvc-1",
			"spec: {numberOfReplicas: "+replicas+"}, status: {kubernetesStatus: {namespace: apps, pvcName: db}, "+status+"}"))
	}
	runHealthCases(t, usualOptions, []healthCase{
		{"volumes-degraded", "healthy", volume(3, "3", "robustness: healthy"), pass, ""},
		{"volumes-degraded", "degraded", volume(3, "3", "robustness: degraded"), fail, "apps/db"},
		{"volumes-degraded", "without a claim", healthy(3, object("Volume", "longhorn-system/v", "status: {robustness: degraded}")), fail, "v"},
		{"volumes-degraded", "two nodes", volume(2, "3", "robustness: degraded"), skipped, ""},
		{"single-replica-attached", "attached", volume(2, "1", "state: attached"), fail, "apps/db"},
		{"single-replica-attached", "attaching", volume(2, "1", "state: attaching"), fail, "apps/db"},
		{"single-replica-attached", "creating", volume(2, "1", "state: creating"), fail, "apps/db"},
		{"single-replica-attached", "detached", volume(2, "1", "state: detached"), pass, ""},
		{"single-replica-attached", "two replicas", volume(2, "2", "state: attached"), pass, ""},
		{"single-replica-attached", "one node", volume(1, "1", "state: attached"), skipped, ""},
		{"single-replica-detached", "detached", volume(2, "1", "state: detached"), fail, "apps/db"},
		{"single-replica-detached", "attached", volume(2, "1", "state: attached"), pass, ""},
		{"single-replica-detached", "one node", volume(1, "1", "state: detached"), skipped, ""},
	})
	runHealthCases(t, preflight.Options{AllowDetachedSingleReplica: true}, []healthCase{
		{"single-replica-detached", "risk accepted", volume(2, "1", "state: detached"), skipped, ""},
		{"single-replica-attached", "risk accepted", volume(2, "1", "state: attached"), fail, "apps/db"},
	})
}

func TestBackupChecks(t *testing.T) {
	with := func(kind, status string) []fakecluster.Object {
		return healthy(1, object(kind, "apps/b", "status: {"+status+"}"))
	}
	runHealthCases(t, usualOptions, []healthCase{
		{"backups", "running", with("VirtualMachineBackup", "readyToUse: false"), fail, "apps/b"},
		{"backups", "done", with("VirtualMachineBackup", "readyToUse: true"), pass, ""},
		{"backups", "failed", with("VirtualMachineBackup", "error: {message: lost}"), pass, ""},
		{"backup-schedules", "active", with("ScheduleVMBackup", "suspended: false"), fail, "apps/b"},
		{"backup-schedules", "suspended", with("ScheduleVMBackup", "suspended: true"), pass, ""},
	})
}

func TestVMChecks(t *testing.T) {
	vmi := func(spec string) fakecluster.Object {
		return object("VirtualMachineInstance", "apps/vm", "status: {nodeName: node1, phase: Running}, spec: {"+spec+"}")
	}
	vm := func(fields string) fakecluster.Object { return object("VirtualMachine", "apps/vm", fields) }
	const hotplug = "volumes: [{name: extra, persistentVolumeClaim: {hotpluggable: true}}]"
	var (
		pinned     = vmi("nodeSelector: {a: b}")
		onNode1Or2 = vmi("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " +
			"[{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node1, node2]}]}]}}}")
		witness = object("Node", "node2", `metadata: {labels: {node-role.harvesterhci.io/witness: "true"}}`)
		pending = vm("status: {volumeRequests: [{addVolumeOptions: {name: extra}}]}")
	)
	runHealthCases(t, usualOptions, []healthCase{
		{"vm-migration", "unconstrained", healthy(3, vmi("")), pass, ""},
		{"vm-migration", "node selector", healthy(3, pinned), fail, "apps/vm"},
		{"vm-migration", "host device", healthy(3, vmi("domain: {devices: {hostDevices: [{name: gpu}]}}")), fail, "apps/vm"},
		{"vm-migration", "fits another node", healthy(3, onNode1Or2), pass, ""},
		{"vm-migration", "fits only a witness", healthy(3, onNode1Or2, witness), fail, "apps/vm"},
		{"vm-migration", "fits only a cordoned node", healthy(3, onNode1Or2, object("Node", "node2", "spec: {unschedulable: true}")), fail, "apps/vm"},
		{"vm-migration", "one worker", healthy(2, pinned, witness), skipped, ""},
		{"vm-hotplug", "pending request", healthy(2, pending), fail, "apps/vm"},
		{"vm-hotplug", "claim not in the template", healthy(2, vmi(hotplug), vm("")), fail, "apps/vm"},
		{"vm-hotplug", "data volume not in the template", healthy(2, vmi("volumes: [{name: extra, dataVolume: {hotpluggable: true}}]"), vm("")), fail, "apps/vm"},
		{"vm-hotplug", "in the template", healthy(2, vmi(hotplug), vm("spec: {template: {spec: {"+hotplug+"}}}")), pass, ""},
		{"vm-hotplug", "one worker", healthy(1, pending), skipped, ""},
	})
	runHealthCases(t, preflight.Options{RestoreVMs: new(true)}, []healthCase{
		{"vm-migration", "VMs are restored", healthy(3, pinned), skipped, ""},
		{"vm-hotplug", "VMs are restored", healthy(3, pending), skipped, ""},
	})
}

func TestChartChecks(t *testing.T) {
	chart := func(conditions string) []fakecluster.Object {
		return healthy(1, object("ManagedChart", "fleet-local/harvester", "status: {conditions: ["+conditions+"]}"))
	}
	addon := func(enabled, status string) []fakecluster.Object {
		return healthy(1, object("Addon", "kube-system/a", "spec: {enabled: "+enabled+"}, status: {status: '"+status+"'}"))
	}
	runHealthCases(t, usualOptions, []healthCase{
		{"managed-charts", "ready", chart(`{type: Ready, status: "True"}`), pass, ""},
		{"managed-charts", "no conditions", chart(""), pass, ""},
		{"managed-charts", "not ready", chart(`{type: Ready, status: "False"}`), fail, "fleet-local/harvester"},
		{"addons", "deployed", addon("true", "AddonDeploySuccessful"), pass, ""},
		{"addons", "disabled", addon("false", "AddonDisabled"), pass, ""},
		{"addons", "never enabled", addon("false", ""), pass, ""},
		{"addons", "being enabled", addon("true", "AddonEnabling"), fail, "kube-system/a"},
		{"addons", "being disabled", addon("false", "AddonDeploySuccessful"), fail, "kube-system/a"},
	})
}
