//go:build integration

package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// refused checks that the verb answers no for this reason, and leaves the plan as it was.
func (o operator) refused(reason string, args ...string) {
	o.t.Helper()
	spec := o.Field(plan, "spec")
	answer := o.run(args...)
	assert.Equal(o.t, cli.ExitNo, answer.code)
	assert.Contains(o.t, answer.stderr, reason)
	assert.Equal(o.t, spec, o.Field(plan, "spec"))
	o.assertNotAborted()
}

func (o operator) assertNotAborted() {
	o.t.Helper()
	assert.NotEqual(o.t, "null", o.Field(plan, "spec"))
	assert.NotRegexp(o.t, "deletionTimestamp|allow-deletion", o.Field(plan, "metadata"))
}

// No webhook runs in these tests, so each refusal is the verb's own.
func TestPauseReleaseAndGiveUpInTheNodeRoll(t *testing.T) {
	o := newOperator(t, 3, simcluster.Script{Jobs: fates{"cluster-upgrade": {Runs: true}}})
	startManager(t, o.Cluster)
	o.createPlan("")
	o.Await("up", func(status upgradeplan.Status) bool { return status.Reached(upgradeplan.ClusterUpgrading) })
	o.refused("is in phase ClusterUpgrading: stopping now would leave the cluster half upgraded", "abort", "--force")

	assert.Contains(t, o.run("pause", "node2", "node9").stderr, `no node "node9"; its nodes are node1, node2, node3`)
	assert.Equal(t, "Paused: node2.\nUpgradePlan up stops before the drain of node2.\n", o.succeed("pause", "node2"))
	assert.JSONEq(t, `{"plan": "up", "changed": ["node1"], "paused": ["node2", "node1"]}`, o.succeed("pause", "node1", "node2", "--plan", "up", "-o", "json"))
	assert.Equal(t, "Released: node1.\nWas not paused: node3.\nUpgradePlan up stops before the drain of node2.\n", o.succeed("release", "node1", "node3"))

	o.Follow(simcluster.Script{Jobs: fates{"pre-drain node2": {Fails: true, Log: longLog("starting")}}})
	o.awaitNode("node2", upgradeplan.NodeUpgradePaused)
	assert.NotContains(t, o.Observed().Ran(), "pre-drain node2")
	o.refused("node3 is in state PostDrained", "pause", "node1", "node3")
	o.refused("is in phase NodeUpgrading", "abort")

	assert.Contains(t, o.succeed("release", "node2"), "pauses no node")
	require.True(t, o.AwaitEnd("up").Status.Halted())
	o.refused("upgrade-manager resume", "abort")
	assert.Regexp(t, "(?s)would leave this.*Upgraded: node3. Not upgraded: node1, node2.*Do not delete any Upgrade", o.succeed("abort", "--force", "--dry-run"))
	o.assertNotAborted()

	assert.Contains(t, o.succeed("abort", "--force"), "Aborted UpgradePlan up")
	assert.Equal(t, "null", o.Field(plan, "spec"))
	assert.Contains(t, o.Field(simcluster.Provisioning, "spec", "rkeConfig", "upgradeStrategy"), "preDrainHooks")
	assert.Equal(t, upgradeplan.OutcomeAborted, o.report().Outcome)
	assert.Contains(t, o.succeed("report", "up", "--logs"), longLog("starting"))
}

func TestAbortDuringPreload(t *testing.T) {
	o := newOperator(t, 1, simcluster.Script{Jobs: fates{"image-preload": {Runs: true}}})
	manager := startManager(t, o.Cluster)
	o.createPlan("")
	o.Eventually(func(t *assert.CollectT) { assert.Contains(t, o.Observed().Ran(), "image-preload node1") })

	// With no manager, the attempt is first seen by the teardown that deletes its Job.
	require.NoError(t, manager.Kill())
	o.failEarlierAttempt("image-preload node1", "killed")
	waited := o.run("abort", "--timeout", "10ms")
	assert.Equal(t, cli.ExitFailed, waited.code)
	assert.Contains(t, waited.stdout, "Its teardown is not over yet")
	assert.Contains(t, waited.stderr, "check that the manager is running")
	assert.Equal(t, cli.ExitNo, o.run("pause", "node1").code)

	o.Follow(simcluster.Script{Jobs: fates{"teardown": {Runs: true}}})
	startManager(t, o.Cluster)
	o.Eventually(func(t *assert.CollectT) { assert.Contains(t, o.Observed().Ran(), "teardown node1") })
	assert.Regexp(t, "(?s)in phase ImagePreloading.*Nothing was upgraded.*unpinned.*upgrade-manager report up", o.succeed("abort", "up", "--timeout", "0"))
	o.Follow(simcluster.Script{})
	o.Eventually(func(t *assert.CollectT) { assert.Equal(t, "null", o.Field(plan, "spec")) })

	report := o.report()
	assert.Equal(t, []string{"attempt-failed node1", "aborted"}, incidents(report))
	assert.Equal(t, "whole", report.History[0].Log)
	assert.Equal(t, upgradeplan.StageAborted, report.Stages[4].State)
	assert.Contains(t, o.bundle(filepath.Join(t.TempDir(), "case.tar.gz")), "logs/failed/killed.log")
}

func TestVersionShowsTheInstalledManager(t *testing.T) {
	alone := execute(t.Context(), &connection{}, "version", "--kubeconfig", filepath.Join(t.TempDir(), "absent"))
	assert.Equal(t, cli.ExitDone, alone.code)
	assert.Regexp(t, "^upgrade-manager .+\nInstalled manager: unknown, since the cluster could not be read", alone.stdout)

	c := simcluster.New(t, 1)
	run := operatorOf(t, c)
	assert.Contains(t, run("version").stdout, "Installed manager: none\n")
	c.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: upgrade-manager, namespace: harvester-system, labels: &labels {app.kubernetes.io/name: upgrade-manager}},
  spec: {replicas: 2, selector: {matchLabels: *labels}, template: {metadata: {labels: *labels},
    spec: {containers: [{name: mesh, image: "mesh:v9"}, {name: manager, image: "mirror.test:5000/upgrade-repo:v0.2.0"}]}}}}`)
	assert.Contains(t, run("version").stdout, "Installed manager: v0.2.0 (mirror.test:5000/upgrade-repo:v0.2.0 in harvester-system, 0 of 2 ready)\n")
}
