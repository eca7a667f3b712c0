//go:build integration

package main

import (
	"archive/tar"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/cmd/internal/cli"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// password is planted wherever a cluster holds credentials.
const password = "hunter2"

type fates = map[string]simcluster.Fate

// operator runs the verbs on a simulated cluster with a manager, whose plan is called "up".
type operator struct {
	*simcluster.Cluster
	t   *testing.T
	run func(args ...string) result
}

func newOperator(t *testing.T, nodes int, script simcluster.Script) operator {
	c := simcluster.New(t, nodes)
	c.Follow(script)
	c.Animate()
	return operator{c, t, operatorOf(t, c)}
}

func (o operator) createPlan(spec string) {
	o.Apply("{apiVersion: management.harvesterhci.io/v1beta1, kind: UpgradePlan, metadata: {name: up}, spec: {version: v1.8.0, %s}}", spec)
}

func (o operator) succeed(args ...string) string {
	o.t.Helper()
	done := o.run(args...)
	require.Equal(o.t, cli.ExitDone, done.code, done.stderr)
	return done.stdout
}

func (o operator) awaitNode(node string, state upgradeplan.NodeState) {
	o.t.Helper()
	o.Await("up", func(status upgradeplan.Status) bool { return status.NodeState(node) == state })
}

func (o operator) report() (report upgradeplan.Report) {
	o.t.Helper()
	require.NoError(o.t, json.Unmarshal([]byte(o.succeed("report", "-o", "json")), &report))
	return report
}

// bundle returns the files of a new bundle, and checks that none holds the password.
func (o operator) bundle(path string) map[string]string {
	o.t.Helper()
	o.succeed("report", "--bundle", path)
	file, err := os.Open(path)
	require.NoError(o.t, err)
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	require.NoError(o.t, err)
	files := map[string]string{}
	for archive := tar.NewReader(unpacked); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(o.t, err)
		content, err := io.ReadAll(archive)
		require.NoError(o.t, err)
		assert.NotContains(o.t, string(content), password, header.Name)
		assert.NotContains(o.t, string(content), base64.RawStdEncoding.EncodeToString([]byte(password)), header.Name)
		files[strings.TrimPrefix(header.Name, "up-report/")] = string(content)
	}
}

func incidents(report upgradeplan.Report) (kinds []string) {
	for _, incident := range report.History {
		kinds = append(kinds, strings.TrimSpace(string(incident.Kind)+" "+incident.Node))
	}
	return kinds
}

// longLog is far longer than what the status holds.
func longLog(firstLine string) string {
	log := []byte(firstLine + "\n")
	for i := range 5000 {
		log = fmt.Appendf(log, "step %d\n", i)
	}
	return string(log) + "a VM would not migrate\n"
}

func TestReportOfAPlanThatPausesHaltsAndSucceeds(t *testing.T) {
	jobs := fates{
		"image-preload":   {Report: `{"bytesFetched": 3000}`},
		"image-cleanup":   {Report: `{"bytesFreed": 500}`},
		"pre-drain node1": {Fails: true, Log: longLog("+ curl https://ann:" + password + "@mirror/a.iso")},
	}
	o := newOperator(t, 2, simcluster.Script{Jobs: jobs})
	assert.Contains(t, o.run("report").stderr, "the cluster has no UpgradePlan")
	o.Apply(versionNamed("v1.8.0")+`spec: {isoURL: "http://ann:%[1]s@127.0.0.1:1/harvester.iso?sig=%[1]s", isoChecksum: %[2]s}
---
{apiVersion: v1, kind: Secret, metadata: {name: up-login, namespace: harvester-system, labels: {management.harvesterhci.io/upgrade-plan: up}}, stringData: {word: %[1]s}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: up-restore-vm, namespace: harvester-system}, data: {node1: default/gpu}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: up-stopped-vms, namespace: harvester-system}, data: {node1: default/usb}}
---
`+simcluster.Chart+"spec: {values: {backup: {phrase: %[1]s}}}", password, o.SampleSum())
	startManager(t, o.Cluster)
	o.createPlan("restoreVM: true, nodeUpgradeOption: {pauseNodes: [node1]}")

	o.awaitNode("node1", upgradeplan.NodeUpgradePaused)
	assert.Regexp(t, `(?s)Outcome: +running in phase NodeUpgrading\nWaiting for: +the paused node node1.*Loaded: +5.9 KiB.* paused +node1`, o.succeed("report"))
	o.succeed("release", "node1")

	require.True(t, o.AwaitEnd("up").Status.Halted())
	halted := o.report()
	assert.Equal(t, upgradeplan.OutcomeHalted, halted.Outcome)
	assert.Equal(t, []upgradeplan.VMReport{{Name: "default/gpu", Node: "node1"}, {Name: "default/usb", Node: "node1"}}, halted.VMs, "the VMs of every attempt")
	assert.Regexp(t, "Logs: +upgrade-manager report up --logs\n", o.run("status").stdout)

	o.Follow(simcluster.Script{Jobs: fates{"image-cleanup": jobs["image-cleanup"]}})
	o.Apply("{apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, metadata: {name: gpu, namespace: default}, spec: {domain: {devices: {}}}, status: {phase: Running}}")
	o.succeed("resume")
	o.succeed("status", "--watch")

	report := o.report()
	assert.Equal(t, upgradeplan.OutcomeSucceeded, report.Outcome)
	assert.Equal(t, []string{"v1.7.1", "v1.8.0", o.SampleSum(), "http://REDACTED@127.0.0.1:1/harvester.iso?REDACTED"}, []string{report.From, report.To, report.ISO.SHA512, report.ISO.URL})
	assert.Equal(t, []*int64{new(int64(6000)), new(int64(1000))}, []*int64{report.BytesLoaded, report.BytesFreed})
	assert.ElementsMatch(t, []string{"paused node1", "released node1", "attempt-failed node1", "failed", "resumed"}, incidents(report))
	assert.Empty(t, report.NotRecorded)
	results := map[string]string{}
	for _, check := range report.Checks {
		results[check.ID] = check.Result
	}
	assert.Subset(t, results, map[string]string{"nodes-ready": "pass", "disk": "pass"})
	for _, stage := range report.Stages {
		assert.True(t, stage.Seconds != nil && !stage.Ended.IsZero(), stage.Name)
	}
	require.Len(t, report.Nodes, 2)
	for _, n := range report.Nodes {
		assert.NotContains(t, []*int64{n.Preload.Seconds, n.Upgrade.Seconds, n.PreDrain.Seconds, n.Drain.Seconds, n.PostDrain.Seconds, n.Reboot.Seconds, n.Cleanup.Seconds}, (*int64)(nil))
	}
	assert.Regexp(t, `(?s)# Upgrade report: up.*default/gpu +\| node1 +\| (seen running|running now).*default/usb +\| node1 +\| not seen running`, o.succeed("report", "-o", "markdown"))

	// The resume has deleted the Job that failed, and teardown all others.
	log := longLog("+ curl https://REDACTED@mirror/a.iso")
	assert.Contains(t, o.succeed("report", "up", "--logs"), log)
	path := filepath.Join(t.TempDir(), "case.tar.gz")
	files := o.bundle(path)
	for _, incident := range report.History {
		assert.NotZero(t, incident.Time, incident.Kind)
		if incident.Kind == upgradeplan.IncidentAttemptFailed {
			assert.Equal(t, log, files["logs/failed/"+incident.Pod+".log"])
		}
	}
	assert.Contains(t, files["objects/upgradeplan.yaml"], "currentPhase: Succeeded")
	assert.Contains(t, files["objects/managedcharts.yaml"], "name: harvester")
	assert.Contains(t, files["events/plan-and-nodes.yaml"], "UpgradeSucceeded")
	assert.Equal(t, "logs/manager: the cluster has no pod of the manager\n", files["not-collected.txt"])
	assert.Contains(t, o.bundle(path), "report.json", "a bundle replaces an earlier one")

	notes := writeFile(t, "notes.txt", "mine")
	assert.Equal(t, cli.ExitUsage, o.run("report", "--bundle", notes).code)
	assert.Equal(t, cli.ExitUsage, o.run("report", "--bundle", "").code)
	assert.Contains(t, o.run("report", "other").stderr, "no UpgradePlan other, and no record of one")
}

// failEarlierAttempt gives the running Job a pod that has failed, as the Job controller leaves it.
func (o operator) failEarlierAttempt(key, name string) {
	job := o.Observed().Job(key)
	pod := &corev1.Pod{ObjectMeta: *job.Spec.Template.ObjectMeta.DeepCopy(), Spec: *job.Spec.Template.Spec.DeepCopy()}
	pod.Namespace, pod.Name, pod.Spec.NodeName = job.Namespace, name, "node1"
	require.NoError(o.t, o.Client.Create(o.t.Context(), pod))
	pod.Status.Phase = corev1.PodFailed
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, FinishedAt: metav1.Now()}},
	}}
	require.NoError(o.t, o.Client.Status().Update(o.t.Context(), pod))
}

func TestALogThatCannotBeReadKeepsNoOtherFromBeingSaved(t *testing.T) {
	refuse := func(r *http.Request) int {
		if strings.HasSuffix(r.URL.Path, "/evicted/log") {
			return http.StatusBadRequest
		}
		return 0
	}
	o := newOperator(t, 1, simcluster.Script{Jobs: fates{"cluster-upgrade": {Runs: true}}, Refuse: refuse})
	startManager(t, o.Cluster)
	o.createPlan("")
	o.Eventually(func(t *assert.CollectT) { assert.Contains(t, o.Observed().Ran(), "cluster-upgrade") })
	o.failEarlierAttempt("cluster-upgrade", "evicted")
	o.failEarlierAttempt("cluster-upgrade", "killed")
	o.Eventually(func(t *assert.CollectT) {
		states := map[string]string{}
		for _, incident := range o.report().History {
			states[incident.Pod] = incident.Log
		}
		assert.Equal(t, map[string]string{"evicted": "unread", "killed": "whole"}, states)
	})

	require.NoError(t, o.Client.Delete(t.Context(), o.Object("{apiVersion: v1, kind: Pod, metadata: {name: evicted, namespace: harvester-system}}")))
	assert.Contains(t, o.report().NotRecorded, "The logs of the pods evicted.")
	logs := o.run("report", "--logs")
	assert.Equal(t, cli.ExitFailed, logs.code)
	assert.Contains(t, logs.stdout, "This log is missing: it could not be read before its pod was deleted")
}

func TestLogsOutliveTeardownAndThePlan(t *testing.T) {
	log := longLog("starting")
	failing := fates{"image-preload": {Fails: true, Log: log}}
	o := newOperator(t, 1, simcluster.Script{Jobs: failing, Refuse: func(r *http.Request) int {
		if strings.HasSuffix(r.URL.Path, "/log") {
			return http.StatusServiceUnavailable
		}
		return 0
	}})
	startManager(t, o.Cluster)
	o.createPlan("")
	o.Eventually(func(t *assert.CollectT) {
		assert.Contains(t, o.Field(plan, "status", "conditions"), "the logs of failed pods to be saved")
	})
	o.Follow(simcluster.Script{Jobs: failing})
	first := o.AwaitEnd("up")
	var jobs batchv1.JobList
	require.NoError(t, o.Client.List(t.Context(), &jobs))
	require.Empty(t, jobs.Items)
	assert.Contains(t, o.succeed("report", "--logs"), log)
	assert.Equal(t, cli.ExitNo, o.run("abort").code)
	assert.Contains(t, o.run("resume").stderr, "start a new plan")

	// A user who may not read the record must not be told that nothing failed.
	o.Follow(simcluster.Script{Refuse: func(r *http.Request) int {
		if strings.Contains(r.URL.Path, "/configmaps") {
			return http.StatusForbidden
		}
		return 0
	}})
	blind := o.run("report", "--logs")
	assert.Equal(t, cli.ExitFailed, blind.code)
	assert.NotContains(t, blind.stderr, "No failed attempt")
	assert.Contains(t, o.bundle(filepath.Join(t.TempDir(), "case.tar.gz"))["not-collected.txt"], "logs/failed: ")
	o.Follow(simcluster.Script{})

	require.NoError(t, o.Client.Delete(t.Context(), first))
	o.Eventually(func(t *assert.CollectT) { assert.Equal(t, "null", o.Field(plan, "spec")) })
	assert.Regexp(t, "Outcome: +failed; the plan has been deleted\nCause: +ImagePreloadFailed", o.succeed("report"))
	assert.Contains(t, o.bundle(filepath.Join(t.TempDir(), "case.tar.gz"))["objects/upgradeplan.yaml"], "currentPhase: Failed")

	// A second plan takes the name, and the first is then found by its UID.
	o.Follow(simcluster.Script{HoldRepo: true})
	o.createPlan("")
	assert.Contains(t, o.succeed("report", "up"), "upgrade-manager report "+string(first.UID))
	assert.Empty(t, o.succeed("report", "up", "--logs"))
	assert.Contains(t, o.succeed("report", string(first.UID), "--logs"), log)
}

func TestOnlyTheOldestRecordsOfDeletedPlansArePruned(t *testing.T) {
	o := newOperator(t, 1, simcluster.Script{ImportStatus: "{progress: 1}"})
	const copied = `{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: harvester-system, labels: {management.harvesterhci.io/record-of: old,
  management.harvesterhci.io/record-of-uid: old-%d, management.harvesterhci.io/record-part: record}}}`
	for i := range 7 {
		o.Apply(copied, fmt.Sprint("upgrade-record-old-", i), i)
		o.Apply(copied, fmt.Sprint("users-copy-", i), i)
	}
	startManager(t, o.Cluster)
	o.createPlan("")
	o.Await("up", func(status upgradeplan.Status) bool { return status.Reached(upgradeplan.ISODownloading) })

	var left corev1.ConfigMapList
	require.NoError(t, o.Client.List(t.Context(), &left, client.MatchingLabels{upgradeplan.Prefix + "record-of": "old"}))
	kinds := map[string]int{}
	for _, item := range left.Items {
		kinds[strings.TrimRight(item.Name, "0123456789")]++
	}
	assert.Equal(t, map[string]int{"upgrade-record-old-": 5, "users-copy-": 7}, kinds)
}

func TestAPlanEndsWhenItsRecordCannotBeRead(t *testing.T) {
	o := newOperator(t, 1, simcluster.Script{Jobs: fates{"cluster-upgrade": {Runs: true}}})
	manager := startManager(t, o.Cluster)
	o.createPlan("")
	uid := o.Await("up", func(status upgradeplan.Status) bool { return status.Reached(upgradeplan.ClusterUpgrading) }).UID
	require.NoError(t, manager.Kill())
	o.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: upgrade-record-%s, namespace: harvester-system}, binaryData: {record.json.gz: AAAA}}", uid)
	assert.Contains(t, o.report().NotRecorded[0], "is damaged")

	o.Follow(simcluster.Script{})
	startManager(t, o.Cluster)
	o.succeed("status", "--watch")
	gaps := o.report().NotRecorded
	assert.Contains(t, gaps[0], "The record began in phase ClusterUpgrading")
	assert.Contains(t, gaps, "The checks at the start.")
}
