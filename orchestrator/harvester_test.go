//go:build integration

package orchestrator_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// The scenarios in this file meet the controllers of Harvester and Rancher. They run here against
// the stand-ins, and in upstream_test.go against the real code, which keeps the stand-ins honest.

// startHarvester starts those controllers. Its result reports whether the node-down controller has looked at a node.
type startHarvester func(*scene) (saw func(node string) bool)

func standIns(s *scene) func(string) bool {
	nodeDown := &standin.NodeDown{Client: s.Client}
	standin.Steps{"node-down": nodeDown.Step, "Upgrade finalizer": standin.UpgradeFinalizer{Client: s.Client}.Step}.Run(s.t, 50*time.Millisecond)
	return nodeDown.Saw
}

func TestBesideHarvester(t *testing.T) { besideHarvester(t, standIns) }

func besideHarvester(t *testing.T, start startHarvester) {
	run := func(name string, scenario func(harvesterScene)) {
		t.Run(name, func(t *testing.T) {
			s := harvesterScene{scene: newScene(t, 2)}
			t.Cleanup(s.dropFinalizers)
			s.saw = start(s.scene)
			scenario(s)
		})
	}
	for _, payload := range []upgradeplan.Payload{upgradeplan.PayloadToolkit, upgradeplan.PayloadISO} {
		run(string(payload)+"/halt and resume", func(s harvesterScene) { s.haltAndResume(payload) })
		run(string(payload)+"/deleted Upgrade", func(s harvesterScene) { s.deletedUpgrade(payload) })
	}
	run("failure before the roll", harvesterScene.failureBeforeTheRoll)
	run("left by a built-in upgrade", harvesterScene.leftByABuiltInUpgrade)
	run("a name that is taken", harvesterScene.takenName)
}

type harvesterScene struct {
	*scene
	saw func(node string) bool
}

const (
	ownMethods    = `["LiveMigrate","Evict"]`
	setOwnMethods = simcluster.Chart + "spec: {values: {kubevirt: {spec: {workloadUpdateStrategy: {workloadUpdateMethods: " + ownMethods + "}}}}}"
	stateLabel    = "harvesterhci.io/upgradeState"
)

func (s harvesterScene) haltAndResume(payload upgradeplan.Payload) {
	t := s.t
	s.Apply(setOwnMethods)
	s.withWebhooks()
	s.Follow(script{Jobs: jobOutcomes{"pre-drain": {Runs: true}}})
	s.play(m+"payload: "+string(payload), "")
	s.waitsFor("the pre-drain Job of node2")

	// The script taints its node once, and then waits for the VMs to leave.
	s.Apply(`{apiVersion: v1, kind: Node, metadata: {name: node2}, spec: {taints: [{key: %s, value: draining, effect: NoSchedule}]}}`, standin.DrainTaint)
	s.setReady("node1", "Unknown")
	s.awaitNodeDown()
	require.True(t, s.tainted("node2"), "without its drain taint the node waits for ever")
	assert.False(t, s.tainted("node1"), "a node that reboots during an upgrade has not failed")
	s.assertLeftAlone()

	s.Follow(script{Jobs: jobOutcomes{"pre-drain": {Fails: true}}})
	s.fails(upgradeplan.NodeUpgradeFailed)
	s.Eventually(func(t *assert.CollectT) {
		assert.True(t, s.tainted("node1"), "the VMs of a node that died before the halt must fail over")
	})
	assert.JSONEq(t, ourStrategy, s.strategy())
	assert.Error(t, s.Client.Create(t.Context(), s.Object(strings.Replace(inertUpgrade, "name: up", "name: button", 1)+"spec: {version: v1.8.0}")),
		"Harvester's button stays locked")

	s.setReady("node1", "True")
	s.Follow(script{Jobs: jobOutcomes{"post-drain node1": {Runs: true}}})
	s.annotate(m + `resume: "true"`)
	s.Await("up", func(status upgradeplan.Status) bool { return status.NodeState("node1") == upgradeplan.NodePostDraining })
	s.assertLeftAlone()

	s.Follow(script{})
	s.succeeds()
	assert.Equal(t, []string{"node2", "node1"}, s.Observed().Drained)
	assert.Empty(t, s.upgrades(), "Harvester's teardown must end before the plan does")
	assert.Equal(t, ownMethods, s.Field(simcluster.Chart, updateMethods...), "Harvester's teardown must not undo ours")
	for _, node := range s.Nodes {
		assert.Equal(t, "null", s.Field(machinePlan(node, ""), "metadata", "annotations"), "the handshake is over")
		assert.False(t, s.node(node).Spec.Unschedulable)
		assert.NotContains(t, fmt.Sprint(s.node(node).Annotations), m)
	}
}

// assertLeftAlone checks that Harvester has seen the plan's Upgrade, and has not started to act on it.
func (s harvesterScene) assertLeftAlone() {
	s.Eventually(func(t *assert.CollectT) {
		assert.Contains(t, s.Field(inertUpgrade, "metadata", "finalizers"), "harvester-upgrade-controller")
	})
	assert.Equal(s.t, `"Upgrading"`, s.Field(inertUpgrade, "metadata", "labels", stateLabel))
	assert.Equal(s.t, "null", s.Field(inertUpgrade, "metadata", "labels", "harvesterhci.io/latestUpgrade"))
	assert.JSONEq(s.t, `{"previousVersion": "v1.7.1", "conditions": [{"type": "Completed", "status": "Unknown"}, {"type": "ImageReady", "status": "True"}]}`,
		s.Field(inertUpgrade, "status"))
}

// deletedUpgrade deletes the Upgrade while the manager, whose webhook would refuse that, is down.
func (s harvesterScene) deletedUpgrade(payload upgradeplan.Payload) {
	t := s.t
	s.Follow(script{Jobs: jobOutcomes{"pre-drain": {Runs: true}}})
	s.Animate()
	stop := s.startManager(s.ManagerConfig())
	s.Apply("%s", planManifest("up", m+"payload: "+string(payload), ""))
	s.waitsFor("the pre-drain Job of node2")
	s.assertLeftAlone()
	stop()

	s.Apply(simcluster.Provisioning + "spec: {rkeConfig: {additionalManifest: mine}}\n---\n" + simcluster.Chart + "spec: {paused: true}")
	s.Apply(storageClass)
	require.NoError(t, s.Client.Delete(t.Context(), s.Object(inertUpgrade)))
	s.Eventually(func(t *assert.CollectT) { assert.Empty(t, s.upgrades()) })
	assert.NotContains(t, s.Field(simcluster.Provisioning, "spec", "rkeConfig"), "hook", "Harvester removes the drain hooks")
	assert.NotContains(t, s.Field(simcluster.Provisioning, "spec", "rkeConfig"), "mine", "and whatever else rkeConfig holds")
	assert.Equal(t, "null", s.Field(simcluster.Chart, "spec", "paused"))
	assert.Equal(t, `["LiveMigrate"]`, s.Field(simcluster.Chart, updateMethods...))
	assert.Equal(t, "null", s.Field(storageClass, "provisioner"), "Harvester deletes the StorageClass of the Upgrade's name")

	s.startManager(s.ManagerConfig())
	s.Eventually(func(t *assert.CollectT) { assert.Contains(t, s.strategy(), m+"pre-hook") })
	if payload == upgradeplan.PayloadISO {
		assert.True(t, s.fails(upgradeplan.InertUpgradeLost).Status.Halted())
		return
	}
	// The node may have lost its drain taint in the meantime, so its script starts again.
	s.Eventually(func(t *assert.CollectT) {
		assert.Len(t, slices.DeleteFunc(s.Observed().Ran(), func(job string) bool { return job != "pre-drain node2" }), 2)
	})
	s.assertLeftAlone()
}

func (s harvesterScene) failureBeforeTheRoll() {
	s.Apply(setOwnMethods)
	s.Follow(script{Jobs: jobOutcomes{"image-preload": {Runs: true}}})
	s.play("", "")
	s.waitsFor("preload on")
	s.assertLeftAlone()
	s.setReady("node1", "Unknown")
	s.awaitNodeDown()

	s.Follow(script{Jobs: jobOutcomes{"image-preload": {Fails: true}}})
	s.fails(upgradeplan.ImagePreloadFailed)
	s.Eventually(func(t *assert.CollectT) { assert.True(t, s.tainted("node1")) })
	assert.Empty(s.t, s.upgrades())
	assert.Equal(s.t, ownMethods, s.Field(simcluster.Chart, updateMethods...))
}

// leftByABuiltInUpgrade starts with a request on node1 that waits for Harvester's own hook.
func (s harvesterScene) leftByABuiltInUpgrade() {
	const request = `'{"enabled":true,"preDrainHooks":[{"annotation":"harvesterhci.io/pre-hook"}],"postDrainHooks":[{"annotation":"harvesterhci.io/post-hook"}]}'`
	s.withWebhooks()
	s.Apply("%s", machinePlan("node1", "rke.cattle.io/drain-options: "+request+", rke.cattle.io/pre-drain: "+request))
	_, err := s.tryCreate(planManifest("up", "", ""))
	assert.ErrorContains(s.t, err, "fleet-local/plan-node1")

	s.play(m+`skip-webhook: "true"`, "")
	s.succeeds()
	drains := slices.DeleteFunc(s.Observed().Ran(), func(job string) bool { return !strings.Contains(job, "-drain ") })
	assert.Equal(s.t, []string{"pre-drain node2", "post-drain node2", "pre-drain node1", "post-drain node1"}, drains, "no VM stops before Rancher picks its node")
}

const storageClass = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: up}, provisioner: driver.longhorn.io}"

// takenName gives the plan the name of a StorageClass, which Harvester deletes with an Upgrade of that name.
func (s harvesterScene) takenName() {
	s.Apply(storageClass)
	s.t.Cleanup(func() { assert.NoError(s.t, s.Client.Delete(context.Background(), s.Object(storageClass))) })
	s.play(payloadISO, "")
	s.fails(upgradeplan.InvalidPlan, "StorageClass", "another name")
	require.NoError(s.t, s.deletePlan())
	s.awaitGone()

	// The toolkit's scripts do not read the Upgrade, so it can have any name.
	s.Follow(script{Jobs: jobOutcomes{"cluster-upgrade": {Runs: true}}})
	s.Apply("%s", planManifest("up", "", ""))
	s.waitsFor("the cluster upgrade script")
	s.Eventually(func(t *assert.CollectT) {
		if upgrades := s.upgrades(); assert.Len(t, upgrades, 1) {
			assert.NotEmpty(t, upgrades[0].GetFinalizers())
		}
	})
	s.Follow(script{})
	s.succeeds()
	assert.Empty(s.t, s.upgrades())
	assert.NotEqual(s.t, "null", s.Field(storageClass, "provisioner"))
}

// awaitNodeDown returns once the node-down controller has seen every change so far, which it takes in order.
func (s harvesterScene) awaitNodeDown() {
	s.Apply(`{apiVersion: v1, kind: Node, metadata: {name: marker}, spec: {taints: [{key: %s, effect: NoSchedule}]}}`, standin.DrainTaint)
	s.setReady("marker", "True")
	s.Eventually(func(t *assert.CollectT) { assert.True(t, s.saw("marker")) })
	require.NoError(s.t, s.Client.Delete(s.t.Context(), s.node("marker")))
}

func (s harvesterScene) setReady(node, status string) {
	s.Apply(`{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {conditions: [{type: Ready, status: %q, lastTransitionTime: "2020-01-01T00:00:00Z"}]}}`, node, status)
}

func (s harvesterScene) node(name string) *corev1.Node {
	node := &corev1.Node{}
	require.NoError(s.t, s.Client.Get(context.Background(), client.ObjectKey{Name: name}, node))
	return node
}

func (s harvesterScene) tainted(node string) bool { return standin.HasDrainTaint(*s.node(node)) }

func (s harvesterScene) upgrades() []unstructured.Unstructured {
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "harvesterhci.io/v1beta1", "kind": "UpgradeList"}}
	require.NoError(s.t, s.Client.List(context.Background(), list))
	return list.Items
}

// dropFinalizers lets the next test remove the Upgrades, when no controller runs any more.
func (s harvesterScene) dropFinalizers() {
	for _, upgrade := range s.upgrades() {
		assert.NoError(s.t, s.Client.Patch(context.Background(), &upgrade, standin.MergePatch(`{"metadata":{"finalizers":null}}`)))
	}
}

func machinePlan(node, annotations string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: plan-%s, namespace: fleet-local, annotations: {%s}}}", node, annotations)
}
