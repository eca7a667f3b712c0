//go:build integration

package orchestrator_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const fullHistory = "Initializing Initialized ISODownloading ISODownloaded RepoCreating RepoCreated MetadataPopulating MetadataPopulated " +
	"ImagePreloading ImagePreloaded ClusterUpgrading ClusterUpgraded NodeUpgrading NodeUpgraded CleaningUp CleanedUp Succeeded"

func fullEvents() []string {
	var events []string
	for _, phase := range []string{"Initialize", "ISODownload", "RepoCreate", "MetadataPopulate", "ImagePreload", "ClusterUpgrade", "NodeUpgrade", "ImageCleanup"} {
		events = append(events, "Normal PhaseTransition: Entered phase "+phase, "Normal PhaseCompleted: Completed phase "+phase)
	}
	return append(events, "Normal UpgradeSucceeded: The upgrade succeeded")
}

// assertFullUpgrade checks everything that an undisturbed upgrade must end with.
func (s *scene) assertFullUpgrade(plan *upgradeplan.UpgradePlan) {
	t, seen := s.t, s.Observed()
	t.Helper()
	assert.Equal(t, fullHistory, history(plan))
	assert.Equal(t, fullEvents(), s.Events(plan))
	assert.Equal(t, []string{"Available=False Executed", "Progressing=False Succeeded", "Degraded=False ReconcileSuccess"}, conditions(plan))
	assert.Equal(t, "v1.7.1", plan.Status.PreviousVersion)
	assert.Equal(t, simcluster.NewOS, plan.Status.ReleaseMetadata.OS)

	jobs, perNode := []string{"checksum", "cluster-upgrade"}, []string{"disk-check", "image-preload", "image-audit", "image-cleanup", "teardown"}
	generation := simcluster.FirstGeneration
	if len(s.Nodes) == 1 {
		perNode = append(perNode, "single-node-upgrade")
		assert.Equal(t, "node1", plan.Status.SingleNode)
		assert.Nil(t, plan.Status.ProvisionGeneration)
	} else {
		perNode, generation = append(perNode, "skip-multus", "unskip-multus", "pre-drain", "post-drain"), generation+1
		assert.ElementsMatch(t, s.Nodes, seen.Drained)
		assert.EqualValues(t, generation, *plan.Status.ProvisionGeneration)
		assert.Equal(t, `"v1.35.2+rke2r1"`, s.Field(simcluster.Provisioning, "spec", "kubernetesVersion"))
	}
	assert.Equal(t, strconv.Itoa(generation), s.Field(simcluster.Provisioning, "spec", "rkeConfig", "provisionGeneration"))
	for _, node := range s.Nodes {
		assert.Equal(t, upgradeplan.NodeImageCleaned, plan.Status.NodeState(node))
		for _, job := range perNode {
			jobs = append(jobs, job+" "+node)
		}
	}
	assert.ElementsMatch(t, jobs, seen.Ran())
	s.assertTidy()
}

func TestThreeNodesUpgrade(t *testing.T) {
	s := newScene(t, 3)
	s.config.LeaderElect = true
	s.config.MetricsAddress, s.config.HealthAddress = testkit.FreeAddress(t), testkit.FreeAddress(t)
	s.withWebhooks()
	s.play("", "")
	plan := s.succeeds()
	s.assertFullUpgrade(plan)
	seen := s.Observed()

	t.Run("the status is complete", func(t *testing.T) {
		assert.Equal(t, "up-iso", plan.Status.ISOImageID)
		assert.Equal(t, s.SampleSum(), plan.Status.Version.Checksum)
		assert.Equal(t, "v1.8.0", plan.Status.ReleaseMetadata.Harvester)
		assert.NotContains(t, fmt.Sprintf("%q", *plan.Status.ReleaseMetadata), `""`)
	})
	t.Run("nodes go one at a time, in Rancher's order", func(t *testing.T) {
		start := slices.Index(seen.Ran(), "pre-drain node3")
		assert.Equal(t, []string{"pre-drain node3", "post-drain node3", "pre-drain node2", "post-drain node2", "pre-drain node1", "post-drain node1"}, seen.Ran()[start:start+6])
	})
	t.Run("the image gets a volume that pods can share", func(t *testing.T) {
		assert.Equal(t, "True", seen.Image.GetAnnotations()["harvesterhci.io/os-upgrade-image"])
		assert.Equal(t, map[string]any{
			"backend": "cdi", "sourceType": "download", "url": plan.Status.Version.URL, "checksum": s.SampleSum(),
			"retry": int64(3), "targetStorageClassName": "longhorn-static", "displayName": "up-v1.8.0",
		}, seen.Image.Object["spec"])
	})
	t.Run("the repo is unprivileged and ready at once", func(t *testing.T) {
		pod := seen.Repo.Spec.Template.Spec
		assert.Equal(t, "up-repo", seen.Repo.Name)
		assert.EqualValues(t, 2, *seen.Repo.Spec.Replicas)
		assert.Equal(t, "1", seen.Repo.Spec.Strategy.RollingUpdate.MaxUnavailable.String())
		assert.Equal(t, []string{"serve", "/iso/disk.img", "--listen", ":8080", "--cache-dir", "/cache", "--index", "lazy"}, pod.Containers[0].Args)
		assert.Equal(t, []int64{107, 107, 0}, append([]int64{*pod.SecurityContext.RunAsUser, *pod.SecurityContext.RunAsGroup}, pod.SecurityContext.SupplementalGroups...))
		assert.True(t, *pod.Containers[0].SecurityContext.ReadOnlyRootFilesystem)
		assert.Positive(t, pod.Volumes[1].EmptyDir.SizeLimit.Value())

		s.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: restricted, labels: {pod-security.kubernetes.io/enforce: restricted}}}`)
		admit := func(spec corev1.PodSpec) error {
			return s.Client.Create(context.Background(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "pod", Namespace: "restricted"}, Spec: spec}, client.DryRunAll)
		}
		assert.NoError(t, admit(pod))
		assert.ErrorContains(t, admit(seen.Job("pre-drain node1").Spec.Template.Spec), "PodSecurity")
	})
	t.Run("every Job has the contract's shape", func(t *testing.T) {
		for _, job := range seen.Jobs {
			assert.True(t, metav1.IsControlledBy(job, plan), job.Name)
			assert.Subset(t, job.Spec.Template.Labels, job.Labels)
			assert.NotEmpty(t, job.Labels[m+"upgrade-component"])
			assert.Equal(t, "harvester", job.Spec.Template.Spec.ServiceAccountName)
			if job.Labels[m+"job-type"] == "checksum" {
				assert.Empty(t, job.Spec.Template.Spec.Tolerations, "a witness cannot mount the ISO")
			} else {
				assert.Len(t, job.Spec.Template.Spec.Tolerations, 9)
			}
			assert.Equal(t, []int32{6, 604800}, []int32{*job.Spec.BackoffLimit, *job.Spec.TTLSecondsAfterFinished})
		}
		job := seen.Job("post-drain node2")
		pod := job.Spec.Template.Spec
		assert.Equal(t, "up-node-upgrade-post-drain-node2", job.Name)
		assert.Equal(t, "upgrade_node.sh post-drain", s.args("post-drain node2"))
		assert.Equal(t, []string{"node2", "apply", "rancher/harvester-upgrade-toolkit:v1.8.0"}, []string{pod.NodeName, pod.Containers[0].Name, pod.Containers[0].Image})
		assert.True(t, pod.HostPID && *pod.Containers[0].SecurityContext.Privileged)
		assert.Subset(t, pod.Containers[0].Env, []corev1.EnvVar{{Name: "HARVESTER_UPGRADEPLAN_NAME", Value: "up"}, {Name: "HARVESTER_UPGRADE_NODE_NAME", Value: "node2"}})
	})
	t.Run("isotool knows every verb and flag of the Jobs", func(t *testing.T) {
		for _, job := range seen.Jobs {
			pod := job.Spec.Template.Spec
			for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
				if container.Command[0] == "/usr/bin/isotool" && pod.NodeName == "node1" {
					output, err := exec.Command(simcluster.Isotool(), append(container.Args, "--help")...).CombinedOutput()
					assert.NoError(t, err, "%s: %s", job.Name, output)
				}
			}
		}
	})
	t.Run("probes and metrics answer", func(t *testing.T) {
		assert.Equal(t, "ok", get(t, s.config.HealthAddress+"/healthz"))
		assert.Equal(t, "ok", get(t, s.config.HealthAddress+"/readyz"))
		metrics := get(t, s.config.MetricsAddress+"/metrics")
		assert.Contains(t, metrics, `upgrade_manager_plan_info{from="v1.7.1",phase="Succeeded",plan="up",to="v1.8.0"} 1`)
		assert.Contains(t, metrics, `upgrade_manager_nodes{state="ImageCleaned"} 3`)
		assert.Contains(t, metrics, `upgrade_manager_phase_duration_seconds{phase="NodeUpgrade"} `)
		assert.NotEqual(t, "null", s.Field("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: upgrade-manager, namespace: harvester-system}}", "spec", "holderIdentity"))
	})
}

func TestSingleNodeUpgrades(t *testing.T) {
	s := newScene(t, 1)
	s.Follow(script{HoldReboot: true})
	s.play(m+"upgrade-toolkit-image: mirror.test/toolkit", "upgrade: dev")

	plan := s.waitsFor("node1 to reboot into " + simcluster.NewOS)
	assert.Equal(t, upgradeplan.NodeWaitingReboot, plan.Status.NodeState("node1"))
	assert.Equal(t, []string{`"600"`, "true", "[]"}, s.settings(), "only KubeVirt is changed on one node")
	s.Follow(script{})

	s.assertFullUpgrade(s.succeeds())
	assert.EqualValues(t, 1, *s.Observed().Repo.Spec.Replicas)
	assert.Equal(t, "mirror.test/toolkit:dev", s.Observed().Job("cluster-upgrade").Spec.Template.Spec.Containers[0].Image)
}

func get(t *testing.T, location string) string {
	response, err := http.Get("http://" + location)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}
