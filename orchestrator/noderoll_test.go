//go:build integration

package orchestrator_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const ourStrategy = `{"controlPlaneConcurrency": "1", "workerConcurrency": "1", "controlPlaneDrainOptions": ` + ourDrain + `, "workerDrainOptions": ` + ourDrain + `}`

const ourDrain = `{"enabled": true, "force": true, "ignoreDaemonSets": true, "deleteEmptyDirData": true,
	"preDrainHooks": [{"annotation": "management.harvesterhci.io/pre-hook"}], "postDrainHooks": [{"annotation": "management.harvesterhci.io/post-hook"}]}`

func (s *scene) pause(nodes string) {
	s.Apply("%smetadata: {name: up}\nspec: {nodeUpgradeOption: {pauseNodes: [%s]}}", planKind, nodes)
}

func TestPauseAndReboot(t *testing.T) {
	s := newScene(t, 3)
	s.withWebhooks()
	s.play("", "nodeUpgradeOption: {pauseNodes: [node2]}")

	plan := s.waitsFor("the paused node node2")
	assert.Equal(t, upgradeplan.NodeStatus{State: "UpgradePaused", Reason: "AdministrativelyPaused", Message: plan.Status.NodeUpgradeStatuses["node2"].Message}, plan.Status.NodeUpgradeStatuses["node2"])
	assert.Equal(t, []upgradeplan.NodeState{"ImagePreloaded", "PostDrained"}, []upgradeplan.NodeState{plan.Status.NodeState("node1"), plan.Status.NodeState("node3")})
	assert.NotContains(t, s.Observed().Ran(), "pre-drain node2")
	assert.Equal(t, []string{`"1800"`, "false", "[]"}, s.settings())
	assert.Subset(t, plan.Annotations, map[string]string{m + "replica-replenishment-wait-interval": "600", m + "descheduler-was-enabled": "true"})
	assert.JSONEq(t, ourStrategy, s.strategy())

	s.annotate(m + `allow-deletion: "true"`)
	assert.ErrorContains(t, s.deletePlan(), "cannot be deleted in phase NodeUpgrading")

	s.Follow(script{Jobs: jobOutcomes{"pre-drain": {Runs: true}}})
	s.pause("")
	s.Await("up", func(status upgradeplan.Status) bool { return status.NodeState("node2") == upgradeplan.NodePreDraining })

	// Pausing a node whose Job has started must not suspend the Job, or it would never end.
	s.pause("node2")
	s.Apply(`{apiVersion: v1, kind: Node, metadata: {name: node2}, status: {conditions: [{type: Ready, status: Unknown}]}}`)
	s.Follow(script{})
	const node2 = "{apiVersion: v1, kind: Node, metadata: {name: node2}}"
	s.Eventually(func(t *assert.CollectT) { assert.Contains(t, s.Field(node2, "status", "nodeInfo"), simcluster.NewOS) })
	s.waitsFor("node2 to reboot into Harvester v1.8.0 and be ready")
	assert.Equal(t, `"Harvester v1.8.0"`, s.Field(node2, "metadata", "annotations", m+"pendingOSImage"))
	assert.Equal(t, []string{"node3"}, s.Observed().Drained)

	s.Apply(`{apiVersion: v1, kind: Node, metadata: {name: node2}, status: {conditions: [{type: Ready, status: "True"}]}}`)
	s.assertFullUpgrade(s.succeeds())
}

func TestSingleNodeCanBePaused(t *testing.T) {
	s := newScene(t, 1)
	s.play("", "nodeUpgradeOption: {pauseNodes: [node1]}")
	assert.Equal(t, upgradeplan.NodeUpgradePaused, s.waitsFor("the paused node node1").Status.NodeState("node1"))
	s.pause("")
	s.assertFullUpgrade(s.succeeds())
}

func TestFailureInMidRollHaltsAndResumes(t *testing.T) {
	s := newScene(t, 3)
	s.withWebhooks()
	halted := func(state upgradeplan.NodeState, log string) {
		plan := s.fails(upgradeplan.NodeUpgradeFailed, "node2", log)
		node := plan.Status.NodeUpgradeStatuses["node2"]
		assert.Equal(t, []string{string(state), "BackoffLimitExceeded"}, []string{string(node.State), node.Reason})
		assert.Contains(t, node.Message, log)
		assert.JSONEq(t, ourStrategy, s.strategy())
		assert.Subset(t, s.objects(), []string{"Deployment/upgrade-repo-up", "Service/upgrade-repo-up", "VirtualMachineImage/up-iso", "Upgrade/up"})
		assert.NotContains(t, s.Observed().Ran(), "teardown node1", "the pins stay")
	}
	resume := func(next script) {
		s.Follow(next)
		s.annotate(m + `resume: "true"`)
		s.Eventually(func(t *assert.CollectT) {
			assert.Equal(t, "null", s.Field(planKind+"metadata: {name: up}", "metadata", "annotations", m+"resume"))
		})
	}
	s.Follow(script{Jobs: jobOutcomes{"pre-drain node2": {Fails: true, Log: "a VM would not migrate"}}})
	s.play(payloadISO, "")
	halted(upgradeplan.NodePreDrainFailed, "a VM would not migrate")

	assert.ErrorContains(t, s.deletePlan(), "upgrade-manager resume")
	assert.ErrorContains(t, s.Client.Delete(context.Background(), s.Object(inertUpgrade)), "removes the drain hooks")
	assert.ErrorContains(t, s.Client.Create(context.Background(), s.Object(planManifest("second", "", ""))), "failed in the middle of the node roll")

	resume(script{Jobs: jobOutcomes{"post-drain node2": {Fails: true, Log: "elemental failed"}}})
	halted(upgradeplan.NodePostDrainFailed, "elemental failed")

	resume(script{})
	plan := s.succeeds()
	assert.Equal(t, strings.Replace(fullHistory, "NodeUpgrading", "NodeUpgrading Failed NodeUpgrading Failed NodeUpgrading", 1), history(plan))
	assert.Equal(t, []string{"node3", "node2", "node1"}, s.Observed().Drained)
	assert.Equal(t, "5", s.Field(simcluster.Provisioning, "spec", "rkeConfig", "provisionGeneration"))
	s.assertTidy()
}

func TestDeletingAHaltedPlanLeavesTheHooks(t *testing.T) {
	s := newScene(t, 2)
	s.withWebhooks()
	s.Follow(script{Jobs: jobOutcomes{"pre-drain": {Runs: true}}})
	s.play(payloadISO, "")
	s.waitsFor("the pre-drain Job of node2")

	s.Apply(`{apiVersion: harvesterhci.io/v1beta1, kind: Upgrade, metadata: {name: up, namespace: harvester-system, labels: {harvesterhci.io/latestUpgrade: "true"}}}`)
	assert.True(t, s.fails(upgradeplan.InertUpgradeLost, "harvesterhci.io/latestUpgrade").Status.Halted())

	s.annotate(m + `allow-deletion: "true"`)
	require.NoError(t, s.deletePlan())
	s.awaitGone()
	assert.JSONEq(t, ourStrategy, s.strategy())
	assert.Empty(t, s.Observed().Undrained)
	assert.Equal(t, []string{"Upgrade/up"}, s.objects())
	_, err := s.tryCreate(planManifest("second", "", ""))
	assert.ErrorContains(t, err, "Upgrade up was left by a plan that was given up")
	assert.Equal(t, originalSettings, s.settings())
	assert.NotContains(t, s.args("teardown node1"), "--unstage", "nodes that are still to roll need the RKE2 archives")
}

func TestPayloadISOWithAWitnessAndVMRestore(t *testing.T) {
	const stoppedVMs = "{apiVersion: v1, kind: ConfigMap, metadata: {name: up-restore-vm, namespace: harvester-system}, data: {node1: default/gpu, node2: default/none, node3: ''}}"
	s := newScene(t, 3)
	s.config.Payload = upgradeplan.PayloadISO
	s.Apply(stoppedVMs + "\n---\n" + `{apiVersion: v1, kind: Node, metadata: {name: node2, labels: {node-role.harvesterhci.io/witness: "true"}}}`)
	s.Follow(script{Jobs: jobOutcomes{"restore-vm": {Runs: true}}})
	s.play("", "restoreVM: true")

	s.waitsFor("the VMs of node1 to be started again")
	assert.JSONEq(t, `{"image": "managed-by-upgradeplan", "logEnabled": false}`, s.Field(inertUpgrade, "spec"))
	assert.JSONEq(t, `{"previousVersion": "v1.7.1", "conditions": [{"type": "Completed", "status": "Unknown"}, {"type": "ImageReady", "status": "True"}]}`, s.Field(inertUpgrade, "status"))
	assert.Contains(t, s.Field(inertUpgrade, "metadata", "labels"), `"harvesterhci.io/upgradeState":"Succeeded"`)
	assert.Contains(t, s.Field(inertUpgrade, "metadata", "annotations"), `"harvesterhci.io/skip-version-check":"true","harvesterhci.io/skipWebhook":"true"`)
	assert.Equal(t, "null", s.Field(inertUpgrade, "metadata", "ownerReferences"))

	s.Follow(script{Jobs: jobOutcomes{"restore-vm": {Fails: true}}})
	plan := s.succeeds()
	seen := s.Observed()
	assert.Equal(t, []string{"restore-vm node1"}, slices.DeleteFunc(seen.Ran(), func(job string) bool { return !strings.HasPrefix(job, "restore-vm") }))
	assert.Equal(t, "upgrade-helper restore-vm --node node1 --upgrade up", s.args("restore-vm node1"))
	assert.Contains(t, s.Events(plan), "Normal RestoreVMJobDispatched: Starting the VMs that were stopped on node1")
	assert.Subset(t, seen.Ran(), []string{"image-preload node2", "pre-drain node2", "post-drain node2"})

	pod := seen.Job("post-drain node1").Spec.Template.Spec
	assert.Equal(t, "rancher/harvester-upgrade:v1.8.0", pod.Containers[0].Image)
	assert.Contains(t, pod.Containers[0].Env, corev1.EnvVar{Name: "HARVESTER_UPGRADE_NAME", Value: "up"})
	assert.True(t, pod.HostIPC && pod.HostNetwork && pod.HostPID && pod.DNSPolicy == corev1.DNSClusterFirstWithHostNet)
	assert.Equal(t, []corev1.Capability{"CAP_SYS_BOOT"}, pod.Containers[0].SecurityContext.Capabilities.Add)
	assert.Equal(t, []string{"node1"}, pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values)
	s.assertTidy("Job/up-node-upgrade-restore-vm-node1", "ConfigMap/up-stopped-vms")
}

func TestAWitnessCountsAsANodeButGetsNoReplica(t *testing.T) {
	s := newScene(t, 2)
	s.Apply(`{apiVersion: v1, kind: Node, metadata: {name: node2, labels: {node-role.harvesterhci.io/witness: ""}}}`)
	s.Follow(script{HoldRepo: true})
	s.play("", "")
	assert.Empty(t, s.waitsFor("0 of 1 are ready").Status.SingleNode)
}
