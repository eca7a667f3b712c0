//go:build integration

package orchestrator_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const restoreList = "{apiVersion: v1, kind: ConfigMap, metadata: {name: up-restore-vm, namespace: harvester-system}}"

// restoresVMsOfEveryAttempt plays three attempts of node2's pre-drain script. Each finds one VM
// running, and attempt makes that VM the node's whole list.
func restoresVMsOfEveryAttempt(s *scene, attempt func(vm string)) {
	s.Follow(script{Jobs: jobOutcomes{"pre-drain": {Runs: true}}})
	s.Animate()
	stop := s.startManager(s.ManagerConfig())
	s.Apply("%s", planManifest("up", "", "restoreVM: true"))
	s.waitsFor("the pre-drain Job of node2")

	// The Job tries again by itself.
	attempt("first")
	s.Eventually(func(t *assert.CollectT) {
		assert.Contains(t, s.Field(strings.Replace(restoreList, "restore-vm", "stopped-vms", 1), "data", "node2"), "first")
	})
	stop()
	attempt("second")
	s.Follow(script{Jobs: jobOutcomes{"pre-drain": {Fails: true}}})
	s.startManager(s.ManagerConfig())
	s.fails(upgradeplan.NodeUpgradeFailed)

	s.Follow(script{Jobs: jobOutcomes{"pre-drain": {Runs: true}}})
	s.annotate(m + `resume: "true"`)
	s.Await("up", upgradeplan.Status.Progressing)
	attempt("third")
	s.Follow(script{})
	s.succeeds()
	assert.Contains(s.t, s.Observed().Ran(), "restore-vm node2")
	assert.Equal(s.t, `"default/first,default/second,default/third"`, s.Field(restoreList, "data", "node2"))
}

func TestVMsOfEveryAttemptAreRestored(t *testing.T) {
	s := newScene(t, 2)
	restoresVMsOfEveryAttempt(s, func(vm string) {
		s.Apply("%s, data: {node2: default/%s}}", strings.TrimSuffix(restoreList, "}"), vm)
	})
}

func TestTheClusterScriptWaitsForTheChartToSettle(t *testing.T) {
	const status = simcluster.Chart + "status: {observedGeneration: %d, unavailable: %d, summary: {desiredReady: 1, ready: %d}}"
	s := newScene(t, 1)
	s.Apply(status, 7, 0, 1)
	s.play("", "")
	s.waitsFor("Fleet to take up the change")
	assert.Equal(t, "[]", s.Field(simcluster.Chart, updateMethods...))
	s.Apply(status, 8, 1, 0)
	s.waitsFor("Fleet to finish deploying")
	assert.NotContains(t, s.Observed().Ran(), "cluster-upgrade")

	// The script changes the chart too, which must not make the plan wait again.
	s.Follow(script{Jobs: jobOutcomes{"cluster-upgrade": {Runs: true}}})
	s.Apply(status, 8, 0, 1)
	s.waitsFor("the cluster upgrade script")
	s.Apply(status, 9, 1, 0)
	s.Follow(script{})
	s.succeeds()
}

func TestMultusIsUpgradedBeforeItsOldImagesAreRemoved(t *testing.T) {
	const multus = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: rke2-multus, namespace: kube-system},
		spec: {selector: {matchLabels: {app: multus}}, template: {metadata: {labels: {app: multus}}, spec: {containers: [{name: main, image: %q}]}}},
		status: {observedGeneration: %d, desiredNumberScheduled: 2, updatedNumberScheduled: %d, numberAvailable: 2, currentNumberScheduled: 2, numberMisscheduled: 0, numberReady: 2}}`
	const cleanupList = "{apiVersion: v1, kind: ConfigMap, metadata: {name: up-cleanup, namespace: harvester-system}}"
	const old, next = "rancher/harvester:v1.7.1", "rancher/harvester:v1.8.0"
	s := newScene(t, 2)
	s.Apply(multus, old, 1, 2)
	t.Cleanup(func() {
		assert.NoError(t, s.Client.Delete(context.Background(), s.Object("{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: rke2-multus, namespace: kube-system}}")))
	})
	s.play("", "")
	s.waitsFor("RKE2 to upgrade the DaemonSet rke2-multus")
	require.Contains(t, s.Field(cleanupList, "data"), old)
	assert.Contains(t, s.args("unskip-multus node1"), "multus-skip remove")

	s.Apply(multus, next, 2, 1)
	s.waitsFor("the DaemonSet rke2-multus to roll out")
	assert.False(t, slices.ContainsFunc(s.Observed().Ran(), func(job string) bool { return strings.HasPrefix(job, "image-cleanup") }))

	s.Follow(script{Jobs: jobOutcomes{"image-cleanup": {Runs: true}}})
	s.Apply(multus, next, 2, 2)
	s.waitsFor("image cleanup on")
	assert.NotContains(t, s.Field(cleanupList, "data", "keep.txt"), old)
	s.Follow(script{})
	s.succeeds()
}
