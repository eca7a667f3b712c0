//go:build integration

package main

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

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

// The pause comes after the manager has read the plan, and before its request starts the Job.
func TestAPauseThatRacesWithTheNodesJobIsRefused(t *testing.T) {
	o := newOperator(t, 2, simcluster.Script{})
	answers := map[string]chan result{"node1": make(chan result, 1), "node2": make(chan result, 1)}
	o.Follow(simcluster.Script{Jobs: fates{"pre-drain node1": {Runs: true}}, Refuse: func(r *http.Request) int {
		if !strings.Contains(r.URL.Path, "/jobs") || r.Method == http.MethodGet {
			return 0
		}
		body, _ := io.ReadAll(r.Body) // A request that is cut short starts no Job.
		r.Body = io.NopCloser(bytes.NewReader(body))
		for node, starts := range map[string]bool{
			"node2": r.Method == http.MethodPost && bytes.Contains(body, []byte("pre-drain-node2")),
			"node1": r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "pre-drain-node1"),
		} {
			if starts && len(answers[node]) == 0 {
				answers[node] <- o.run("pause", node)
			}
		}
		return 0
	}})
	startManager(t, o.Cluster)
	o.createPlan("nodeUpgradeOption: {pauseNodes: [node1]}")
	o.awaitNode("node1", upgradeplan.NodeUpgradePaused)
	o.succeed("release", "node1")
	o.Eventually(func(t *assert.CollectT) { assert.Contains(t, o.Observed().Ran(), "pre-drain node1") })
	for node, answer := range answers {
		require.Len(t, answer, 1, node)
		paused := <-answer
		assert.Equal(t, cli.ExitNo, paused.code, "%s was drained after this answer: %s", node, paused.stdout)
	}
}

func TestAbortKeepsTheLogOfTheAttemptThatItStops(t *testing.T) {
	log := longLog("password=" + password)
	o := newOperator(t, 1, simcluster.Script{Jobs: fates{"image-preload": {Runs: true, Log: log}}})
	startManager(t, o.Cluster)
	o.createPlan("")
	o.Eventually(func(t *assert.CollectT) {
		var pods corev1.PodList
		require.NoError(t, o.Client.List(context.Background(), &pods, client.MatchingFields{"status.phase": "Running"},
			client.MatchingLabels{"batch.kubernetes.io/job-name": o.jobName("image-preload node1")}))
		assert.NotEmpty(t, pods.Items)
	})
	assert.Contains(t, o.run("abort", "upp").stderr, `"upp" not found; the cluster has up`)
	o.succeed("abort")

	report, want := o.report(), longLog("password=REDACTED")
	require.ElementsMatch(t, []string{"aborted", "attempt-stopped node1"}, incidents(report))
	assert.Empty(t, report.NotRecorded)
	assert.Contains(t, o.succeed("report", "--logs"), ", until it was stopped <==\n"+want)
	stopped := report.History[slices.IndexFunc(report.History, func(incident upgradeplan.Incident) bool { return incident.Pod != "" })]
	assert.Equal(t, want, o.bundle(filepath.Join(t.TempDir(), "case.tar.gz"))["logs/stopped/"+stopped.Pod+".log"])
}

// jobName is empty until the Job has started.
func (o operator) jobName(key string) string {
	if job := o.Observed().Job(key); job != nil {
		return job.Name
	}
	return ""
}

func TestVerbsOnAPlanThatIsAbortedOrGone(t *testing.T) {
	o := newOperator(t, 2, simcluster.Script{Jobs: fates{"pre-drain": {Fails: true, Log: "\x1b[36mtoken\x1b[0m=" + password + "\n\x1b[31mno space left\x1b[0m\n"}}})
	manager := startManager(t, o.Cluster)
	o.createPlan("")
	require.True(t, o.AwaitEnd("up").Status.Halted())
	assert.NotContains(t, o.Field(plan, "status"), password)
	assert.Regexp(t, "token=REDACTED\n +no space left\n", o.run("status").stdout)

	require.NoError(t, manager.Kill())
	o.succeed("abort", "--force", "--timeout", "0")
	aborting := o.run("status").stdout
	assert.Regexp(t, "Aborted: .*teardown", aborting)
	assert.NotContains(t, aborting, "upgrade-manager resume")
	resumed := o.run("resume")
	assert.Equal(t, cli.ExitNo, resumed.code)
	assert.Contains(t, resumed.stderr, "has been aborted")

	startManager(t, o.Cluster)
	o.Eventually(func(t *assert.CollectT) { assert.Equal(t, "null", o.Field(plan, "spec")) })
	for _, args := range [][]string{{"status", "up"}, {"status"}, {"abort", "up"}, {"abort"}, {"resume", "up"}, {"pause", "node1", "--plan", "up"}} {
		gone := o.run(args...)
		assert.Equal(t, cli.ExitFailed, gone.code, args)
		assert.Contains(t, gone.stderr, "`upgrade-manager report", args)
	}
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
