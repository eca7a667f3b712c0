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

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/internal/standin"
)

func TestThreeNodes(t *testing.T) {
	s := newSite(t, 3)
	s.installManager(t)
	s.scenario(t, "WrongChecksum", (*site).wrongChecksum)
	s.scenario(t, "IneligibleVersion", (*site).ineligibleVersion)
	s.scenario(t, "AbortDuringPreload", (*site).abortDuringPreload)
	s.scenario(t, "PayloadImageMissing", (*site).payloadImageMissing)
	s.scenario(t, "PauseFailAndResume", (*site).pauseFailAndResume)
	s.scenario(t, "StreamedWithProfileISO", (*site).streamedWithProfileISO)
	s.requireRBACSufficed(t)
}

// requireRefused runs a plan that must fail before it changes the cluster, and returns the cause.
func (s *site) requireRefused(t *testing.T, name, annotations string, r *release) string {
	t.Helper()
	before := s.baseline(t)
	s.create(t, r.versionManifest(name), planManifest(name, annotations, "version: "+name+", imagePreloadOption: {concurrency: 0}"))
	status := s.awaitPlan(t, name, inPhase("Failed"))
	assert.NotContains(t, status.phases(), "ClusterUpgrading")
	s.requireFootprint(t, before.footprint)
	return status.cause()
}

func (s *site) wrongChecksum(t *testing.T) {
	next := s.publish(t, s.nextRelease(t))
	actual := next.checksum
	next.checksum = strings.Repeat("0123456789abcdef", 8)
	cause := s.requireRefused(t, "wrong-checksum", "", next)
	assert.Contains(t, cause, next.checksum)
	assert.Contains(t, cause, actual, "the sum must be of the ISO, not of the padded disk.img")
}

func (s *site) ineligibleVersion(t *testing.T) {
	tooNew := newRelease(t, "v1.10.0")
	tooNew.MinUpgradable = "v1.9.0"
	cause := s.requireRefused(t, "ineligible", streamed, s.publish(t, tooNew))
	assert.Contains(t, cause, s.current.Version)
	assert.Contains(t, cause, tooNew.MinUpgradable)
	for _, node := range s.Nodes {
		assert.NotContains(t, s.imageNames(t, node), harvesterImage+tooNew.Version)
	}
}

// releaseWithoutToolkitOnNode3 has a version of its own, so that the images it leaves on the nodes
// cannot hide a later preload that loads nothing.
func (s *site) releaseWithoutToolkitOnNode3(t *testing.T, version string) *release {
	t.Helper()
	r := newRelease(t, version)
	r.Earlier = s.nextRelease(t).Earlier
	s.load(t, s.Nodes[:2], r.toolkit)
	return s.publish(t, r)
}

func (s *site) payloadImageMissing(t *testing.T) {
	r := s.releaseWithoutToolkitOnNode3(t, "v1.8.90")
	// Only this scenario waits the deadline out, so only here is it short.
	s.helm(t, "upgrade", "--set", "podStartDeadline=30s")
	cause := s.requireRefused(t, "no-payload", "", r)
	s.helm(t, "upgrade")
	assert.Contains(t, cause, "node3")
	assert.Contains(t, cause, "harvester-upgrade-toolkit:"+r.Version)
	assert.Contains(t, s.planStatus(t, "no-payload").phases(), "ImagePreloading")
}

func (s *site) abortDuringPreload(t *testing.T) {
	r := s.releaseWithoutToolkitOnNode3(t, "v1.8.91")
	before := s.baseline(t)
	s.create(t, r.versionManifest("aborted"), planManifest("aborted", "", "version: aborted"))
	s.awaitPlan(t, "aborted", func(planStatus) bool {
		return strings.Contains(s.images(t, "node1")[harvesterImage+r.Version], "pinned")
	})

	s.requireDeletionRefused(t, "aborted", "allow-deletion")
	s.kubectl(t, "annotate", "upgradeplan", "aborted", allowDeletion)
	require.Equal(t, "ImagePreloading", s.planStatus(t, "aborted").Phase)
	s.kubectl(t, "delete", "upgradeplan", "aborted", "--timeout="+patience.String())
	s.requireFootprint(t, before.footprint)
}

// pauseFailAndResume is one upgrade from a Version, through a volume, with profile toolkit.
func (s *site) pauseFailAndResume(t *testing.T) {
	const plan = "eventful"
	next := s.publish(t, s.nextRelease(t))
	s.load(t, s.Nodes, next.toolkit)
	stillNamed := fleetImage + s.current.Version
	s.kubectl(t, "create", "deployment", "scaled-down", "--replicas=0", "--image="+stillNamed)
	fault := filepath.Join(s.NodeRoot("node2"), "etc/fail-pre-drain")
	writeFile(t, fault, []byte("a VM would not migrate"))
	before := s.baseline(t)

	s.create(t, next.versionManifest(next.Version),
		planManifest(plan, "", fmt.Sprintf("version: %s, nodeUpgradeOption: {pauseNodes: [node1]}", next.Version)))
	s.awaitPlan(t, plan, nodeIn("node1", "UpgradePaused"))
	assert.NoError(t, s.podSecurityVerdict(t, client.MatchingLabels{planLabel: plan, componentLabel: "repo"}))
	assert.NoError(t, s.podSecurityVerdict(t, client.MatchingLabels{"app.kubernetes.io/name": "upgrade-manager"}))
	s.kubectl(t, "annotate", "upgradeplan", plan, allowDeletion)
	s.requireDeletionRefused(t, plan, "NodeUpgrading")
	s.kubectl(t, "annotate", "upgradeplan", plan, strings.TrimSuffix(allowDeletion, "=true")+"-")
	during := s.footprint(t)
	assert.Contains(t, during, "Setting longhorn-system/replica-replenishment-wait-interval 1800")
	assert.Contains(t, during, "Addon kube-system/descheduler false")
	assert.NotContains(t, fmt.Sprint(s.nodes(t)[0].Spec.Taints), "kubevirt.io/drain", "the paused node's pre-drain ran")

	s.kubectl(t, "patch", "upgradeplan", plan, "--type=merge", "-p", `{"spec":{"nodeUpgradeOption":{"pauseNodes":[]}}}`)
	failed := s.awaitPlan(t, plan, inPhase("Failed"))
	assert.Contains(t, failed.cause(), "node2")
	assert.Contains(t, failed.String(), "a VM would not migrate", "the Job's last log line")
	assert.Equal(t, "PostDrained", failed.Nodes["node1"].State)
	assert.Equal(t, "PreDrainFailed", failed.Nodes["node2"].State)
	assert.Contains(t, fmt.Sprint(s.footprint(t)), "preDrainHooks", "without the hooks Rancher restarts nodes undrained")
	assert.Equal(t, []standin.Restart{{Node: "node1", Drained: true}}, s.harvester.Restarts()[before.restarts:])

	require.NoError(t, os.Remove(fault))
	s.run(t, filepath.Join(programsDir(), "upgrade-manager"), "resume", plan)
	eventually(t, func() error {
		if status := s.planStatus(t, plan); len(status.History) == len(failed.History) {
			return fmt.Errorf("the plan is still %s", status)
		}
		return nil
	})
	s.awaitPlan(t, plan, inPhase("Succeeded"))
	s.requireUpgraded(t, before, next, stillNamed)
	s.requireImagesRun(t, corev1.PullNever)
	s.kubectl(t, "delete", "deployment", "scaled-down")
}

func (s *site) streamedWithProfileISO(t *testing.T) {
	const plan = "streamed"
	next := s.publish(t, s.nextRelease(t))
	before := s.baseline(t)
	s.create(t, next.versionManifest(next.Version),
		planManifest(plan, streamed+", "+profileISO, "version: "+next.Version+", imagePreloadOption: {concurrency: 0}"))

	s.awaitPlan(t, plan, inPhase("NodeUpgrading"))
	assert.Empty(t, s.kubectl(t, "get", "virtualmachineimages,persistentvolumeclaims", "--all-namespaces", "-o", "name"))
	assert.Equal(t, allPhases, s.awaitPlan(t, plan, inPhase("Succeeded")).phases())
	s.requireUpgraded(t, before, next)
	s.requireImagesRun(t, corev1.PullNever)
}
