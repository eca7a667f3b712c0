//go:build integration

package orchestrator_test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
)

func object(apiVersion, kind, namespace, name, rest string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {namespace: %q, name: %s}, %s}\n", apiVersion, kind, namespace, name, rest)
}

func node(name, metadata, rest string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Node, metadata: {name: %s, %s}, %s}\n", name, metadata, rest)
}

func volume(replicas int, status string) string {
	return object("longhorn.io/v1beta2", "Volume", "longhorn-system", "pvc-1",
		fmt.Sprintf("spec: {numberOfReplicas: %d}, status: {kubernetesStatus: {namespace: apps, pvcName: db}, %s}", replicas, status))
}

func vmi(spec string) string {
	return object("kubevirt.io/v1", "VirtualMachineInstance", "default", "vm", "status: {nodeName: node1, phase: Running}, spec: {"+spec+"}")
}

func affinityTo(nodes string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " +
		"[{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [" + nodes + "]}]}]}}}"
}

func builtIn(labels string) string {
	return "{apiVersion: harvesterhci.io/v1beta1, kind: Upgrade, metadata: {name: hvst, namespace: harvester-system, labels: {" + labels + "}}, spec: {}}"
}

// createCase is a change to a healthy cluster of three nodes, and the plan to create in it.
type createCase struct {
	name, cluster, remove       string
	nodes                       int
	planName, annotations, spec string
	// refusal is empty if the plan is admitted.
	refusal string
}

func createCases() []createCase {
	const (
		source  = "source: {apiGroup: kubevirt.io, kind: VirtualMachine, name: vm}"
		witness = `labels: {node-role.harvesterhci.io/witness: "true"}`
		hotplug = "volumes: [{name: extra, persistentVolumeClaim: {hotpluggable: true}}]"
	)
	backup := func(status string) string {
		return object("harvesterhci.io/v1beta1", "VirtualMachineBackup", "default", "b", "spec: {"+source+"}, status: {"+status+"}")
	}
	schedule := func(suspended string) string {
		return object("harvesterhci.io/v1beta1", "ScheduleVMBackup", "default", "s", "spec: {cron: '@daily', retain: 3, maxFailure: 2, vmbackup: {"+source+"}}, status: {suspended: "+suspended+"}")
	}
	machine := func(rest string) string {
		return object("cluster.x-k8s.io/v1beta2", "Machine", "fleet-local", "of-node2", rest)
	}
	vm := func(rest string) string { return object("kubevirt.io/v1", "VirtualMachine", "default", "vm", rest) }
	return []createCase{
		{name: "healthy"},
		{name: "long name", planName: strings.Repeat("a", 30), refusal: "at most 29"},
		{name: "longest name", planName: strings.Repeat("a", 29)},
		{name: "name with a dot", planName: "v1.8", refusal: "must start with a letter"},
		{name: "name with a leading digit", planName: "1up", refusal: "must start with a letter"},
		{name: "bad annotation", annotations: m + "payload: other", refusal: "toolkit or iso"},
		{name: "missing Version", spec: "version: v9", refusal: "Version v9 does not exist"},
		{name: "image with a namespace", spec: "image: default/mine", refusal: "bare name"},
		{name: "missing image", spec: "image: mine", refusal: "VirtualMachineImage mine does not exist"},
		{name: "unknown node to pause", spec: "nodeUpgradeOption: {pauseNodes: [node9]}", refusal: "there is no node node9"},
		{name: "skip-webhook", annotations: m + `skip-webhook: "true"`, spec: "version: v9"},
		{name: "skip-check", annotations: m + `skip-check: "true"`, spec: "version: v9"},
		{name: "image, without looking up the Version", spec: "image: mine, version: v9", cluster: userImage + "spec: {backend: cdi, displayName: d, sourceType: upload}"},
		{name: "image of another backend", spec: "image: mine", cluster: userImage + "spec: {backend: backingimage, displayName: d, sourceType: upload}", refusal: "cannot be mounted"},
		{name: "image with a lower-case annotation", spec: "image: mine", refusal: "cannot be mounted",
			cluster: strings.Replace(userImage, "True", "true", 1) + "spec: {backend: cdi, displayName: d, sourceType: upload}"},
		{name: "built-in upgrade running", cluster: builtIn("harvesterhci.io/upgradeState: UpgradingNodes"), refusal: "built-in Upgrade hvst"},
		{name: "built-in upgrade cleaning up", cluster: builtIn("harvesterhci.io/upgradeState: Failed, harvesterhci.io/upgradeCleanup: Pending"), refusal: "built-in Upgrade hvst"},
		{name: "built-in upgrade over", cluster: builtIn("harvesterhci.io/upgradeState: Succeeded")},
		{name: "node not ready", cluster: node("node2", "", `status: {conditions: [{type: Ready, status: "False"}]}`), refusal: "not ready: node2"},
		{name: "node cordoned, even by force", spec: "force: true", cluster: node("node2", "", "spec: {unschedulable: true}"), refusal: "cordoned: node2"},
		{name: "node not managed", cluster: node("node2", "labels: {harvesterhci.io/managed: null}", ""), refusal: "harvesterhci.io/managed=true: node2"},
		{name: "node without a Machine annotation", cluster: node("node2", "annotations: {cluster.x-k8s.io/machine: null}", ""), refusal: "not paired with a Machine: node2"},
		{name: "node with another's Machine", cluster: node("node2", "annotations: {cluster.x-k8s.io/machine: of-node1}", ""), refusal: "not paired with a Machine: node2"},
		{name: "no nodes", nodes: 1, remove: node("node1", "", ""), refusal: "has no nodes"},
		{name: "Machine missing", remove: machine(""), refusal: "3 nodes but 2 Machines"},
		{name: "Machine not running", cluster: machine("status: {phase: Provisioning}"), refusal: "not running: fleet-local/of-node2"},
		{name: "Machine without a node", cluster: machine("status: {nodeRef: null}"), refusal: "have no node: fleet-local/of-node2"},
		{name: "Cluster missing", remove: simcluster.Provisioning, refusal: "fleet-local/local does not exist"},
		{name: "Cluster not ready", cluster: simcluster.Provisioning + "status: {ready: false}", refusal: "fleet-local/local is not ready"},
		{name: "degraded volume", cluster: volume(3, "robustness: degraded"), refusal: "degraded: apps/db"},
		{name: "degraded volume on two nodes", nodes: 2, cluster: volume(3, "robustness: degraded")},
		{name: "attached single replica", annotations: m + `skip-single-replica-detached-vol: "true"`, cluster: volume(1, "state: attached"), refusal: "single replica: apps/db"},
		{name: "detached single replica", cluster: volume(1, "state: detached"), refusal: "detached volumes have a single replica: apps/db"},
		{name: "detached single replica, accepted", annotations: m + `skip-single-replica-detached-vol: "true"`, cluster: volume(1, "state: detached")},
		{name: "single replica on one node", nodes: 1, cluster: volume(1, "state: attached")},
		{name: "backup running", cluster: backup("readyToUse: false"), refusal: "backups are running: default/b"},
		{name: "backup done, schedule suspended", cluster: backup("readyToUse: true") + schedule("true")},
		{name: "backup failed", cluster: backup("error: {message: lost}")},
		{name: "schedule active", cluster: schedule("false"), refusal: "schedules are active: default/s"},
		{name: "VM with a node selector", cluster: vmi("nodeSelector: {a: b}"), refusal: "cannot migrate: default/vm"},
		{name: "VM with a host device", cluster: vmi("domain: {devices: {hostDevices: [{name: gpu}]}}"), refusal: "cannot migrate: default/vm"},
		{name: "VM that fits only its node and a witness", cluster: vmi(affinityTo("node1, node2")) + node("node2", witness, ""), refusal: "cannot migrate: default/vm"},
		{name: "VM that fits another node", cluster: vmi(affinityTo("node1, node2"))},
		{name: "pinned VM with restoreVM", spec: "restoreVM: true", cluster: vmi("nodeSelector: {a: b}")},
		{name: "pinned VM with one worker", nodes: 2, cluster: vmi("nodeSelector: {a: b}") + node("node2", witness, "")},
		{name: "VM with a volume request", cluster: vm("status: {volumeRequests: [{addVolumeOptions: {name: extra}}]}"), refusal: "hot-plugged volumes"},
		{name: "hot-plugged volume not in the template", cluster: vmi(hotplug) + vm("spec: {}"), refusal: "hot-plugged volumes"},
		{name: "hot-plugged volume in the template", cluster: vmi(hotplug) + vm("spec: {template: {spec: {"+hotplug+"}}}")},
		{name: "chart not ready", cluster: simcluster.Chart + `status: {conditions: [{type: Ready, status: "False"}]}`, refusal: "not ready: fleet-local/harvester"},
		{name: "chart without conditions", cluster: simcluster.Chart + `status: {conditions: []}`},
		{name: "Addon being enabled", cluster: simcluster.Descheduler + "status: {status: AddonEnabling}", refusal: "in transition: kube-system/descheduler"},
		{name: "Addon being disabled", cluster: simcluster.Descheduler + "spec: {enabled: false}", refusal: "in transition: kube-system/descheduler"},
		{name: "Addon disabled", cluster: simcluster.Descheduler + "spec: {enabled: false}\nstatus: {status: AddonDisabled}"},
	}
}

func (s *scene) tryCreate(manifest string) (*unstructured.Unstructured, error) {
	created := s.Object(manifest)
	return created, s.Client.Create(context.Background(), created, client.DryRunAll)
}

func TestCreateChecks(t *testing.T) {
	s := newScene(t, 3)
	s.withWebhooks()
	all := s.Nodes
	for _, c := range createCases() {
		t.Run(c.name, func(t *testing.T) {
			if c.cluster+c.remove != "" {
				s.Nodes = all[:cmp.Or(c.nodes, len(all))]
				s.Reset()
			}
			s.Apply("%s", c.cluster)
			if c.remove != "" {
				require.NoError(t, s.Client.Delete(context.Background(), s.Object(c.remove)))
			}
			_, err := s.tryCreate(planManifest(cmp.Or(c.planName, "up"), c.annotations, c.spec))
			if c.refusal == "" {
				assert.NoError(t, err)
				return
			}
			assert.ErrorContains(t, err, c.refusal)
			assert.True(t, apierrors.IsInvalid(err))
		})
	}
	t.Run("every violation is in one error", func(t *testing.T) {
		s.Apply("%s", volume(3, "robustness: degraded")+node("node1", "", "spec: {unschedulable: true}"))
		_, err := s.tryCreate(planManifest("up", "", "version: v9"))
		assert.Len(t, err.(apierrors.APIStatus).Status().Details.Causes, 3)
	})
}

func TestDefaultsComeFromUpgradeConfig(t *testing.T) {
	s := newScene(t, 2)
	s.withWebhooks()
	const manual = `{"nodeUpgradeOption": {"strategy": {"mode": "manual", "pauseNodes": [%s]}}}`
	for _, c := range []struct{ setting, spec, want string }{
		{"", "", ""},
		{`value: 'not JSON'`, "", ""},
		{`value: "", default: '{"imagePreloadOption": {"strategy": {"type": "sequential"}}, "restoreVM": false}'`, "", "imagePreloadOption: {concurrency: 1}, restoreVM: false"},
		{`value: '{"imagePreloadOption": {"strategy": {"type": "skip"}}, "restoreVM": true}'`, "", "imagePreloadOption: {concurrency: -1}, restoreVM: true"},
		{"", "imagePreloadOption: {concurrency: 0}, restoreVM: false", "imagePreloadOption: {concurrency: 0}, restoreVM: false"},
		{`value: '{"imagePreloadOption": {"strategy": {"type": "parallel", "concurrency": 4}}}'`, "", "imagePreloadOption: {concurrency: 4}, restoreVM: false"},
		{`value: '{"nodeUpgradeOption": {"strategy": {"mode": "auto", "pauseNodes": ["node1"]}}}'`, "", "restoreVM: false"},
		{"value: '" + fmt.Sprintf(manual, `"node2", "gone"`) + "'", "", "nodeUpgradeOption: {pauseNodes: [node2]}, restoreVM: false"},
		{"value: '" + fmt.Sprintf(manual, "") + "'", "", "nodeUpgradeOption: {pauseNodes: [node1, node2]}, restoreVM: false"},
		{"", "nodeUpgradeOption: {pauseNodes: []}", "nodeUpgradeOption: {pauseNodes: []}, restoreVM: false"},
	} {
		if c.setting != "" {
			s.Apply("%s", object("harvesterhci.io/v1beta1", "Setting", "", "upgrade-config", c.setting))
		}
		plan, err := s.tryCreate(planManifest("up", "", c.spec))
		require.NoError(t, err)
		assert.Equal(t, s.Object(planManifest("up", "", c.want)).Object["spec"], s.Object(toJSON(t, plan)).Object["spec"], c.setting)
	}
}

func toJSON(t *testing.T, object *unstructured.Unstructured) string {
	encoded, err := object.MarshalJSON()
	require.NoError(t, err)
	return string(encoded)
}

func TestUpdateAndDeleteChecks(t *testing.T) {
	s := newScene(t, 2)
	// A manager that does not lead serves the webhooks, and leaves the status to the test.
	s.config.LeaderElect = true
	const lease = "apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {name: upgrade-manager, namespace: harvester-system}\n"
	s.Apply(lease + "spec: {holderIdentity: another, leaseDurationSeconds: 3600}")
	t.Cleanup(func() { require.NoError(t, s.Client.Delete(context.Background(), s.Object(lease))) })
	s.withWebhooks()
	s.Apply("%s", planManifest("up", "", "nodeUpgradeOption: {pauseNodes: [node2]}"))
	setPhase := func(phase string, progressing, allowed bool) {
		s.Apply(planKind+`metadata: {name: up, annotations: {%sallow-deletion: "%t"}}
status: {currentPhase: %s, conditions: [{type: Progressing, status: %q, reason: %[3]s, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]}`,
			m, allowed, phase, map[bool]string{true: "True", false: "False"}[progressing])
	}
	t.Cleanup(func() { setPhase("Succeeded", false, false) })

	t.Run("update checks only new names in pauseNodes", func(t *testing.T) {
		require.NoError(t, s.Client.Delete(context.Background(), s.Object(node("node2", "", ""))))
		s.pause("node1, node2")
		patch := client.RawPatch("application/merge-patch+json", []byte(`{"spec":{"nodeUpgradeOption":{"pauseNodes":["node9"]}}}`))
		assert.ErrorContains(t, s.Client.Patch(context.Background(), s.Object(planKind+"metadata: {name: up}"), patch), "there is no node node9")
	})
	for _, phase := range strings.Fields(fullHistory + " Failed") {
		t.Run(phase, func(t *testing.T) {
			running := phase != "Succeeded" && phase != "Failed"
			abortable := !strings.HasPrefix(phase, "ClusterUpgrad") && !strings.HasPrefix(phase, "NodeUpgrad")
			setPhase(phase, running, false)
			assert.Equal(t, !running, s.deletePlan(client.DryRunAll) == nil, "deletion")
			setPhase(phase, running, true)
			assert.Equal(t, abortable, s.deletePlan(client.DryRunAll) == nil, "deletion with the annotation")

			_, err := s.tryCreate(planManifest("second", "", ""))
			assert.Equal(t, running, strings.Contains(fmt.Sprint(err), "UpgradePlan up is in phase "+phase), "a second plan: %v", err)
			_, err = s.tryCreate(builtIn(""))
			assert.Equal(t, running, strings.Contains(fmt.Sprint(err), "UpgradePlan up is upgrading this cluster"), "a built-in upgrade: %v", err)
		})
	}
}
