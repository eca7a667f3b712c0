//go:build integration

package orchestrator_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

func TestFailuresEndInTeardown(t *testing.T) {
	wrongSum := strings.Repeat("0", 128)
	kubelet := func(k simcluster.Kubelet) func(string) simcluster.Kubelet {
		return func(string) simcluster.Kubelet { return k }
	}
	noRoom := simcluster.Fate{Fails: true, Report: `{"message":"free 3 GiB under /var/lib/rancher","disk":{"measured":true,"fits":false}}`}

	for _, c := range []struct {
		name, annotations, spec, cluster string
		nodes                            int
		script                           script
		in                               upgradeplan.Phase
		reason                           upgradeplan.FailureReason
		causes                           []string
		// states are those of node1, node2 and so on; released says that pins were released.
		states   []upgradeplan.NodeState
		released bool
	}{
		{name: "unparsable disk annotation", annotations: m + "skip-garbage-collection-threshold-check: perhaps",
			in: upgradeplan.Initializing, reason: upgradeplan.InvalidPlan, causes: []string{`"perhaps"`, "true or false"}},
		{name: "missing Version", spec: "version: v9", in: upgradeplan.Initializing, reason: upgradeplan.InvalidPlan, causes: []string{"Version v9 does not exist"}},
		{name: "malformed checksum", cluster: simcluster.Version + "spec: {isoChecksum: abc}",
			in: upgradeplan.Initializing, reason: upgradeplan.InvalidPlan, causes: []string{"isoChecksum"}},
		{name: "expiring certificate", annotations: m + `min-certs-expiration-in-day: "31"`,
			in: upgradeplan.Initializing, reason: upgradeplan.CertificatesExpiring, causes: []string{"in less than 31 days"}},
		{name: "no API server answers", cluster: "{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: kubernetes, namespace: default}, endpoints: [{addresses: [192.0.2.1], conditions: {ready: false}}]}",
			in: upgradeplan.Initializing, reason: upgradeplan.PreflightUnanswered, causes: []string{"no API server showed a certificate"}},
		{name: "silent kubelet", script: script{Kubelet: kubelet(simcluster.Kubelet{Silent: true})},
			in: upgradeplan.Initializing, reason: upgradeplan.PreflightUnanswered, causes: []string{"the kubelet of node1"}},
		{name: "kubelet without sizes", script: script{Kubelet: kubelet(simcluster.Kubelet{Summary: `{"node":{"fs":{"usedBytes":1}}}`})},
			in: upgradeplan.Initializing, reason: upgradeplan.PreflightUnanswered, causes: []string{"lacks the sizes"}},
		{name: "too old for the toolkit", cluster: simcluster.ServerVersion + "value: v1.7.0",
			in: upgradeplan.Initializing, reason: upgradeplan.NotEligible, causes: []string{"v1.7.1 or later"}},
		{name: "name of a built-in Upgrade", annotations: payloadISO,
			cluster: "{apiVersion: harvesterhci.io/v1beta1, kind: Upgrade, metadata: {name: up, namespace: harvester-system, labels: {harvesterhci.io/upgradeState: Succeeded}}, spec: {}}",
			in:      upgradeplan.Initialized, reason: upgradeplan.InvalidPlan, causes: []string{"already called up"}},
		{name: "missing image", spec: "image: absent", in: upgradeplan.ISODownloading, reason: upgradeplan.InvalidPlan, causes: []string{"absent does not exist"}},
		{name: "import fails", script: script{ImportStatus: `{conditions: [{type: Imported, status: "False", message: no such host}]}`},
			in: upgradeplan.ISODownloading, reason: upgradeplan.ISODownloadFailed, causes: []string{"no such host"}},
		{name: "import gives up", script: script{ImportStatus: `{conditions: [{type: RetryLimitExceeded, status: "True", message: three tries}]}`},
			in: upgradeplan.ISODownloading, reason: upgradeplan.ISODownloadFailed, causes: []string{"three tries"}},
		{name: "wrong checksum", cluster: simcluster.Version + `spec: {isoChecksum: "` + wrongSum + `"}`,
			in: upgradeplan.ISODownloading, reason: upgradeplan.ChecksumMismatch, causes: []string{wrongSum, "SAMPLE_SUM"}},
		{name: "unreadable ISO", script: script{Jobs: jobOutcomes{"checksum": {Fails: true, Report: `{"message":"disk.img: input/output error"}`}}},
			in: upgradeplan.ISODownloading, reason: upgradeplan.ISOUnreadable, causes: []string{"input/output error"}},
		{name: "downgrade", cluster: simcluster.ServerVersion + "value: v1.9.0",
			in: upgradeplan.ImagePreloading, reason: upgradeplan.NotEligible, causes: []string{"v1.9.0 to v1.8.0 is a downgrade"}},
		{name: "other architecture, even by force", spec: "force: true", cluster: "{apiVersion: v1, kind: Node, metadata: {name: node1}, status: {nodeInfo: {architecture: arm64}}}",
			in: upgradeplan.ImagePreloading, reason: upgradeplan.NotEligible, causes: []string{"rule architecture"}},
		{name: "disks too full", nodes: 3, script: script{Jobs: jobOutcomes{"disk-check node1": noRoom, "disk-check node3": noRoom}},
			in: upgradeplan.ImagePreloading, reason: upgradeplan.InsufficientDisk, causes: []string{"node1: free 3 GiB under /var/lib/rancher", "node3: free 3 GiB"},
			states: []upgradeplan.NodeState{"ImagePreloadFailed", "ImagePreloading", "ImagePreloadFailed"}},
		{name: "preload crashes", script: script{Jobs: jobOutcomes{"image-preload": {Fails: true, Log: "starting\ncontainerd went away"}}},
			in: upgradeplan.ImagePreloading, reason: upgradeplan.ImagePreloadFailed, causes: []string{"backoff limit", "starting\ncontainerd went away"},
			states: []upgradeplan.NodeState{"ImagePreloadFailed"}, released: true},
		{name: "audit finds an image missing", annotations: payloadISO, script: script{Jobs: jobOutcomes{"image-audit": {Fails: true, Report: `{"message":"1 image is missing"}`}}},
			in: upgradeplan.ImagePreloading, reason: upgradeplan.ImagePreloadFailed, causes: []string{"node1: 1 image is missing"}, released: true},
		{name: "cluster script fails", script: script{Jobs: jobOutcomes{"cluster-upgrade": {Fails: true, Log: "helm timed out"}}},
			in: upgradeplan.ClusterUpgrading, reason: upgradeplan.ClusterUpgradeFailed, causes: []string{"helm timed out"}, released: true},
		{name: "skip file cannot be written", nodes: 2, script: script{Jobs: jobOutcomes{"skip-multus node2": {Fails: true, Log: "read-only file system"}}},
			in: upgradeplan.NodeUpgrading, reason: upgradeplan.NodeUpgradeFailed, causes: []string{"node2", "read-only file system"}, released: true},
		{name: "single node fails", script: script{Jobs: jobOutcomes{"single-node-upgrade": {Fails: true, Log: "no space for the OS"}}},
			in: upgradeplan.NodeUpgrading, reason: upgradeplan.NodeUpgradeFailed, causes: []string{"no space for the OS"},
			states: []upgradeplan.NodeState{"SingleNodeUpgradeFailed"}, released: true},
		{name: "cleanup fails on one node", nodes: 2, script: script{Jobs: jobOutcomes{"image-cleanup node1": {Fails: true, Report: `{"message":"2 removals failed"}`}}},
			in: upgradeplan.CleaningUp, reason: upgradeplan.ImageCleanupFailed, causes: []string{"the cluster is upgraded", "node1: 2 removals failed"},
			states: []upgradeplan.NodeState{"ImageCleanFailed", "ImageCleaned"}, released: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(t, max(c.nodes, 1))
			s.config.PreflightPatience = 0
			s.Apply("%s", c.cluster)
			s.Follow(c.script)
			s.play(c.annotations, c.spec)
			for i, cause := range c.causes {
				c.causes[i] = strings.Replace(cause, "SAMPLE_SUM", s.SampleSum(), 1)
			}
			plan := s.fails(c.reason, c.causes...)

			before, _, _ := strings.Cut(fullHistory, string(c.in))
			assert.Equal(t, before+string(c.in)+" Failed", history(plan))
			assert.Equal(t, []string{"Available=False Executed", "Progressing=False Failed", "Degraded=False ReconcileSuccess"}, conditions(plan))
			events := s.Events(plan)
			assert.Equal(t, "Warning UpgradeFailed: "+plan.Status.Detail(), events[len(events)-1])
			for i, state := range c.states {
				assert.Equal(t, state, plan.Status.NodeState(s.Nodes[i]))
			}
			ran := s.Observed().Ran()
			assert.Equal(t, c.released, slices.Contains(ran, "teardown node1"))
			assert.Equal(t, c.released, slices.Contains(ran, "image-preload node1"), "no node is written to before every check has passed")
			s.assertTidy()
		})
	}
}

func TestMissingPayloadImageIsCaughtInPreload(t *testing.T) {
	s := newScene(t, 2)
	s.Follow(script{Jobs: jobOutcomes{"image-audit node2": {LacksImage: true}}})
	s.Animate()
	stop := s.startManager(s.ManagerConfig())
	s.Apply("%s", planManifest("up", "", ""))
	const trouble = "image rancher/harvester-upgrade-toolkit:v1.8.0: ImagePullBackOff"
	s.Await("up", func(status upgradeplan.Status) bool {
		return strings.Contains(status.NodeUpgradeStatuses["node2"].Message, trouble) && status.NodeState("node1") == upgradeplan.NodeImagePreloaded
	})
	stop()

	// A second manager finds the deadline passed, for teardown's pods too.
	s.config.PodStartDeadline = time.Nanosecond
	s.Follow(script{Jobs: jobOutcomes{"image-audit node2": {LacksImage: true}, "teardown": {LacksImage: true}}})
	s.startManager(s.ManagerConfig())
	plan := s.fails(upgradeplan.ImageUnavailable, "node2: the pod of Job up-image-audit-node2 did not start", trouble, "Images may still be pinned on node1, node2")
	assert.Equal(t, upgradeplan.NodeImagePreloadFailed, plan.Status.NodeState("node2"))
	assert.False(t, plan.Status.Reached(upgradeplan.ClusterUpgrading))
	assert.Contains(t, strings.Join(s.Events(plan), "\n"), "Warning TeardownIncomplete")
	pin := s.Observed().Job("image-audit node1").Spec.Template.Spec.InitContainers[1]
	assert.Contains(t, strings.Join(pin.Args, " "), "--pin-image rancher/harvester-upgrade-toolkit:v1.8.0 --pin-image "+ownImage)
	s.assertTidy()
}

func TestClusterScriptLeftoversAreRemoved(t *testing.T) {
	const leftover = "apiVersion: upgrade.cattle.io/v1\nkind: Plan\nmetadata: {name: up-skip-restart-rancher-system-agent, namespace: cattle-system}\n"
	s := newScene(t, 1)
	s.Apply(simcluster.Chart + "spec: {values: {kubevirt: {spec: {workloadUpdateStrategy: {workloadUpdateMethods: null}}}}}")
	s.Follow(script{Jobs: jobOutcomes{"cluster-upgrade": {Runs: true}}})
	s.play("", "")
	s.waitsFor("the cluster upgrade script")
	assert.Equal(t, "[]", s.Field(simcluster.Chart, updateMethods...))

	s.Apply(leftover + "spec: {upgrade: {image: any}}\n---\n" + simcluster.Chart + "spec: {paused: true}")
	s.Follow(script{Jobs: jobOutcomes{"cluster-upgrade": {Retries: true}}})
	s.Eventually(func(t *assert.CollectT) { assert.Equal(t, "null", s.Field(leftover, "spec")) })

	s.Follow(script{Jobs: jobOutcomes{"cluster-upgrade": {Fails: true}}})
	s.fails(upgradeplan.ClusterUpgradeFailed)
	assert.Equal(t, "false", s.Field(simcluster.Chart, "spec", "paused"))
	assert.Equal(t, "null", s.Field(simcluster.Chart, updateMethods...), "a value that was absent is absent again")
}

func TestErrorsAreRetriedAndWaitingIsNoError(t *testing.T) {
	s := newScene(t, 2)
	s.Follow(script{Kubelet: func(node string) simcluster.Kubelet { return simcluster.Kubelet{Silent: node == "node2"} }})
	s.play("", "")
	s.waitsFor("the kubelet of node2")

	s.Follow(script{ImportStatus: `{progress: 40, conditions: [{type: Imported, status: Unknown}]}`})
	s.waitsFor("Harvester to download the ISO: 40%")

	refuse := func(method, path string, code int) func(*http.Request) int {
		return func(r *http.Request) int {
			if r.Method == method && strings.HasSuffix(r.URL.Path, path) {
				return code
			}
			return 0
		}
	}
	s.Follow(script{Refuse: refuse(http.MethodPost, "/services", http.StatusInternalServerError)})
	s.Apply(`{apiVersion: harvesterhci.io/v1beta1, kind: VirtualMachineImage, metadata: {name: up-iso, namespace: harvester-system}, status: {conditions: [{type: Imported, status: "True"}]}}`)
	s.Eventually(func(t *assert.CollectT) {
		plan := s.Await("up", func(upgradeplan.Status) bool { return true })
		assert.Contains(t, conditions(plan), "Degraded=True ReconcileError")
	})

	s.Follow(script{Refuse: refuse(http.MethodPatch, "/addons/descheduler", http.StatusBadRequest)})
	s.waitsFor("Harvester to accept a change to the descheduler Addon")

	s.Follow(script{DrainError: "cannot evict virt-launcher"})
	s.waitsFor("Rancher to drain node2: cannot evict virt-launcher")

	s.Follow(script{HoldLastUncordon: true})
	assert.Equal(t, upgradeplan.NodeUpgraded, s.waitsFor("Rancher to uncordon the last node").Status.CurrentPhase)
	assert.NotEqual(t, "null", s.strategy())

	s.Follow(script{})
	plan := s.succeeds()
	warnings := slices.DeleteFunc(s.Events(plan), func(event string) bool { return strings.HasPrefix(event, "Normal") })
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "ReconcileError: create up-repo")
	s.assertTidy()
}

func TestAnotherUpgradeBlocksThePlan(t *testing.T) {
	blocked := func(s *scene, name, cause string) {
		plan := s.AwaitEnd(name)
		assert.Equal(t, "Failed", history(plan))
		assert.Equal(t, []string{"Available=False ConcurrentUpgradeBlocked", "Progressing=False Failed", "Degraded=False ReconcileSuccess"}, conditions(plan))
		assert.Contains(t, s.Events(plan)[0], "Warning ConcurrentUpgradeBlocked")
		assert.Contains(t, plan.Status.Detail(), cause)
		assert.Empty(t, plan.Finalizers)
	}
	s := newScene(t, 1)
	s.Follow(script{HoldRepo: true})
	s.play("", "")
	s.waitsFor("the repo's pods, of which 0 of 1 are ready")
	s.Apply("%s", planManifest("second", "", ""))
	blocked(s, "second", "UpgradePlan up is in phase RepoCreating")

	require.NoError(t, s.deletePlan())
	s.awaitGone()
	s.Apply("{apiVersion: harvesterhci.io/v1beta1, kind: Upgrade, metadata: {name: hvst, namespace: harvester-system}, spec: {}}\n---\n%s", planManifest("third", "", ""))
	blocked(s, "third", "the built-in Upgrade hvst")
	blocked(s, "second", "UpgradePlan up")
}

func TestAbortDuringPreload(t *testing.T) {
	s := newScene(t, 3)
	s.withWebhooks()
	var logReads atomic.Int32
	s.Follow(script{
		Jobs: jobOutcomes{"image-preload": {Runs: true, Log: "progress: 1.0 GiB of 6.0 GiB"}},
		Refuse: func(r *http.Request) int {
			if strings.HasSuffix(r.URL.Path, "/log") {
				logReads.Add(1)
			}
			return 0
		},
	})
	started := time.Now()
	s.play(payloadISO, "imagePreloadOption: {concurrency: 2}")
	plan := s.Await("up", func(status upgradeplan.Status) bool {
		return status.NodeUpgradeStatuses["node2"].Message == "preload: 1.0 GiB of 6.0 GiB"
	})
	assert.Equal(t, "queued", plan.Status.NodeUpgradeStatuses["node3"].Message)
	assert.LessOrEqual(t, float64(logReads.Load()), 2*(1+time.Since(started).Seconds()/3), "two logs every three seconds")

	require.ErrorContains(t, s.deletePlan(), "allow-deletion")
	s.annotate(m + `allow-deletion: "true"`)
	require.NoError(t, s.deletePlan(client.PropagationPolicy("Background")))
	s.awaitGone()

	assert.NotContains(t, s.Observed().Ran(), "image-preload node3")
	assert.Contains(t, s.args("teardown node1"), "preload --unpin --unstage")
	s.assertTidy()
}
