//go:build cluster

package clustertest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin/onrig"
)

func TestThreeNodes(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	c.installManager(t)
	c.scenario(t, "WrongChecksum", (*cluster).wrongChecksum)
	c.scenario(t, "IneligibleVersion", (*cluster).ineligibleVersion)
	c.scenario(t, "AbortDuringPreload", (*cluster).abortDuringPreload)
	c.scenario(t, "PayloadImageMissing", (*cluster).payloadImageMissing)
	c.scenario(t, "PayloadWouldNotReboot", (*cluster).payloadWouldNotReboot)
	c.scenario(t, "PauseFailAndResume", (*cluster).pauseFailAndResume)
	c.scenario(t, "StreamedWithProfileISO", (*cluster).streamedWithProfileISO)
	c.requireNoRequestRefused(t)
}

// requireRefused runs a plan that must fail before it changes the cluster, and returns the cause.
func (c *cluster) requireRefused(t *testing.T, name, annotations string, r *release) string {
	t.Helper()
	before := c.baseline(t)
	c.create(t, r.versionManifest(name), planManifest(name, annotations, "version: "+name+", imagePreloadOption: {concurrency: 0}"))
	status := c.awaitPlan(t, name, inPhase("Failed"))
	assert.NotContains(t, status.phases(), "ClusterUpgrading")
	c.requireFootprint(t, before.footprint)
	return status.cause()
}

func (c *cluster) wrongChecksum(t *testing.T) {
	next := c.publish(t, c.nextRelease(t))
	actual := next.checksum
	next.checksum = strings.Repeat("0123456789abcdef", 8)
	cause := c.requireRefused(t, "wrong-checksum", "", next)
	assert.Contains(t, cause, next.checksum)
	assert.Contains(t, cause, actual, "the sum must be of the ISO, not of the padded disk.img")
}

func (c *cluster) ineligibleVersion(t *testing.T) {
	tooNew := newRelease(t, "v1.10.0")
	tooNew.MinUpgradable = "v1.9.0"
	cause := c.requireRefused(t, "ineligible", streamed, c.publish(t, tooNew))
	assert.Contains(t, cause, c.current.Version)
	assert.Contains(t, cause, tooNew.MinUpgradable)
	for _, node := range c.Nodes {
		assert.NotContains(t, c.imageNames(t, node), harvesterImage+tooNew.Version)
	}
}

// releaseWithoutToolkitOnNode3 has a version of its own, so that the images it leaves on the nodes
// cannot hide a later preload that loads nothing.
func (c *cluster) releaseWithoutToolkitOnNode3(t *testing.T, version string) *release {
	t.Helper()
	r := newRelease(t, version)
	r.Earlier = c.nextRelease(t).Earlier
	c.load(t, c.Nodes[:2], r.toolkit)
	return c.publish(t, r)
}

func (c *cluster) payloadImageMissing(t *testing.T) {
	r := c.releaseWithoutToolkitOnNode3(t, "v1.8.90")
	// The deadline is short only in this scenario, which waits for it to pass.
	c.helm(t, "upgrade", "--set", "podStartDeadline=30s")
	cause := c.requireRefused(t, "no-payload", "", r)
	c.helm(t, "upgrade")
	assert.Contains(t, cause, "node3")
	assert.Contains(t, cause, "harvester-upgrade-toolkit:"+r.Version)
	assert.Contains(t, c.planStatus(t, "no-payload").phases(), "ImagePreloading")
}

func (c *cluster) payloadWouldNotReboot(t *testing.T) {
	r := newReleaseWith(t, "v1.8.92", onrig.EarlyToolkitRule)
	c.load(t, c.Nodes, r.toolkit)
	cause := c.requireRefused(t, "no-reboot", streamed, c.publish(t, r))
	assert.Contains(t, cause, "would not reboot")
	assert.Contains(t, cause, "cattle-system")
}

func (c *cluster) abortDuringPreload(t *testing.T) {
	r := c.releaseWithoutToolkitOnNode3(t, "v1.8.91")
	before := c.baseline(t)
	c.create(t, r.versionManifest("aborted"), planManifest("aborted", "", "version: aborted"))
	c.awaitPlan(t, "aborted", func(planStatus) bool {
		return strings.Contains(c.images(t, "node1")[harvesterImage+r.Version], "pinned")
	})

	c.requireDeletionRefused(t, "aborted", "allow-deletion")
	c.kubectl(t, "annotate", "upgradeplan", "aborted", allowDeletion)
	require.Equal(t, "ImagePreloading", c.planStatus(t, "aborted").Phase)
	c.kubectl(t, "delete", "upgradeplan", "aborted", "--timeout="+patience.String())
	c.requireFootprint(t, before.footprint)
}

// pauseFailAndResume is one upgrade from a Version, through a volume, with profile toolkit.
func (c *cluster) pauseFailAndResume(t *testing.T) {
	const plan = "eventful"
	next := c.publish(t, c.nextRelease(t))
	c.load(t, c.Nodes, next.toolkit)
	stillNamed := fleetImage + c.current.Version
	c.kubectl(t, "create", "deployment", "scaled-down", "--replicas=0", "--image="+stillNamed)
	fault := filepath.Join(c.NodeRoot("node2"), "etc/fail-pre-drain")
	// The status quotes only the last lines of a log, so the first of these is in the record alone.
	writeFile(t, fault, []byte("asking https://ops:"+password+"@depot.test\n"+strings.Repeat("still waiting for a VM\n", 2000)+"a VM would not migrate"))
	c.create(t, "{apiVersion: v1, kind: Secret, metadata: {name: depot, namespace: harvester-system}, stringData: {password: "+password+"}}",
		vmManifest("pinned", "kubernetes.io/hostname: node2"), vmManifest("mobile", ""))
	c.awaitVMs(t, "mobile=node1 pinned=node2")
	next.url = strings.Replace(next.url, "://", "://ops:"+password+"@", 1)
	before := c.baseline(t)

	c.create(t, next.versionManifest(next.Version),
		planManifest(plan, "", fmt.Sprintf("version: %s, restoreVM: true, nodeUpgradeOption: {pauseNodes: [node1]}", next.Version)))
	c.awaitPlan(t, plan, nodeIn("node1", "UpgradePaused"))
	assert.NoError(t, c.checkPodSecurity(t, client.MatchingLabels{planLabel: plan, componentLabel: "repo"}))
	assert.NoError(t, c.checkPodSecurity(t, client.MatchingLabels{"app.kubernetes.io/name": "upgrade-manager"}))
	c.kubectl(t, "annotate", "upgradeplan", plan, allowDeletion)
	c.requireDeletionRefused(t, plan, "NodeUpgrading")
	c.kubectl(t, "annotate", "upgradeplan", plan, strings.TrimSuffix(allowDeletion, "=true")+"-")
	during := c.footprint(t)
	assert.Contains(t, during, "Setting longhorn-system/replica-replenishment-wait-interval 1800")
	assert.Contains(t, during, "Addon kube-system/descheduler false")
	assert.NotContains(t, fmt.Sprint(c.nodes(t)[0].Spec.Taints), "kubevirt.io/drain", "the paused node's pre-drain ran")

	c.planVerb(t, "release", "node1")
	failed := c.awaitPlan(t, plan, inPhase("Failed"))
	assert.Contains(t, failed.cause(), "node2")
	assert.Contains(t, failed.String(), "a VM would not migrate", "the status must quote the Job's last log line")
	assert.Equal(t, "PostDrained", failed.Nodes["node1"].State)
	assert.Equal(t, "PreDrainFailed", failed.Nodes["node2"].State)
	assert.Contains(t, fmt.Sprint(c.footprint(t)), "preDrainHooks", "without the hooks Rancher restarts nodes undrained")
	assert.Equal(t, []standin.Restart{{Node: "node1", Drained: true}}, c.harvester.Restarts()[before.restarts:])
	c.awaitVMs(t, "mobile=node2")
	wholeLog := []string{"VM default/pinned: Halted", "@depot.test", "a VM would not migrate"}
	c.requireBundleExplains(t, plan, wholeLog...)

	require.NoError(t, os.Remove(fault))
	c.planVerb(t, "resume", plan)
	eventually(t, func() error {
		if status := c.planStatus(t, plan); len(status.History) == len(failed.History) {
			return fmt.Errorf("the plan is still %s", status)
		}
		return nil
	})
	c.awaitPlan(t, plan, inPhase("Succeeded"))
	// Only the first attempt of node2's script found the pinned VM running.
	c.awaitVMs(t, "mobile=node1 pinned=node2")
	assert.Contains(t, c.planVerb(t, "report", plan), "default/pinned")
	c.requireBundleExplains(t, plan, wholeLog...)

	c.kubectl(t, "delete", "upgradeplan", plan) // The Job that restored the VM stays as long as the plan.
	c.requireUpgraded(t, before, next, stillNamed)
	c.requireImagesRun(t, corev1.PullNever)
	c.kubectl(t, "delete", "deployment", "scaled-down")
	c.kubectl(t, "delete", "virtualmachines,virtualmachineinstances", "--all")
}

func vmManifest(name, nodeSelector string) string {
	return fmt.Sprintf("{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {name: %s}, spec: {runStrategy: RerunOnFailure, template: {spec: {nodeSelector: {%s}}}}}",
		name, nodeSelector)
}

// awaitVMs waits until just these VMs run. Each is given as NAME=NODE.
func (c *cluster) awaitVMs(t *testing.T, want string) {
	t.Helper()
	eventually(t, func() error {
		if running := c.kubectl(t, "get", "virtualmachineinstances", "-o", "jsonpath={range .items[*]}{.metadata.name}={.status.nodeName} {end}"); strings.TrimSpace(running) != want {
			return fmt.Errorf("the VMs that run are %q, not %q", running, want)
		}
		return nil
	})
}

func (c *cluster) streamedWithProfileISO(t *testing.T) {
	const plan = "streamed"
	next := c.publish(t, c.nextRelease(t))
	before := c.baseline(t)
	c.create(t, next.versionManifest(next.Version),
		planManifest(plan, streamed+", "+profileISO, "version: "+next.Version+", imagePreloadOption: {concurrency: 0}"))

	c.awaitPlan(t, plan, inPhase("NodeUpgrading"))
	assert.Empty(t, c.kubectl(t, "get", "virtualmachineimages,persistentvolumeclaims", "--all-namespaces", "-o", "name"))
	assert.Equal(t, allPhases, c.awaitPlan(t, plan, inPhase("Succeeded")).phases())
	c.requireUpgraded(t, before, next)
	c.requireImagesRun(t, corev1.PullNever)
}
