//go:build cluster

package clustertest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/rig"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
)

const imagePodPrefix = "images-on-"

var allPhases = []string{
	"Initializing", "Initialized", "ISODownloading", "ISODownloaded", "RepoCreating", "RepoCreated",
	"MetadataPopulating", "MetadataPopulated", "ImagePreloading", "ImagePreloaded", "ClusterUpgrading", "ClusterUpgraded",
	"NodeUpgrading", "NodeUpgraded", "CleaningUp", "CleanedUp", "Succeeded",
}

// baseline is the cluster before a plan.
type baseline struct {
	footprint []string
	nodes     []corev1.Node
	restarts  int
}

func (c *cluster) baseline(t *testing.T) baseline {
	t.Helper()
	c.awaitImagePodsCollected(t)
	return baseline{c.footprint(t), c.nodes(t), len(c.harvester.Restarts())}
}

// awaitImagePodsCollected waits until the containers of requireImagesRun are gone. A kubelet removes
// a deleted pod's containers only once a minute, and until then cleanup must keep their images.
func (c *cluster) awaitImagePodsCollected(t *testing.T) {
	t.Helper()
	filter := `labels."io.kubernetes.pod.name"~=^` + imagePodPrefix
	for _, node := range c.Nodes {
		eventually(t, func() error {
			if left := strings.Fields(output(t, c.NodeCommand(t.Context(), node, "ctr", "containers", "ls", "-q", filter))); len(left) > 0 {
				return fmt.Errorf("%s still has the containers %v", node, left)
			}
			return nil
		})
	}
}

// requireUpgraded checks the state of the cluster and ignores the plan's status. kept lists the
// old images that cleanup must not have removed.
func (c *cluster) requireUpgraded(t *testing.T, before baseline, to *release, kept ...string) {
	t.Helper()
	old := c.current
	c.current = to
	assert.Equal(t, to.Version, c.kubectl(t, "get", "settings.harvesterhci.io", "server-version", "-o", "jsonpath={.value}"))
	assert.Equal(t, to.Kubernetes, c.kubectl(t, "-n", "fleet-local", "get", "clusters.provisioning.cattle.io", "local", "-o", "jsonpath={.spec.kubernetesVersion}"))

	var restarts []standin.Restart
	for i, node := range c.nodes(t) {
		assert.Equal(t, "Harvester "+to.Version, node.Status.NodeInfo.OSImage, node.Name)
		assert.NotEqual(t, before.nodes[i].Status.NodeInfo.BootID, node.Status.NodeInfo.BootID, "%s did not reboot", node.Name)
		restarts = append(restarts, standin.Restart{Node: node.Name, Drained: len(c.Nodes) > 1})

		names := c.imageNames(t, node.Name)
		for _, image := range old.nodeImages() {
			// Harvester never removes its payload image.
			stays := slices.Contains(to.Names(), image.Name) || slices.Contains(kept, image.Name) || image.Name == isoPayload+old.Version
			assert.Equal(t, stays, slices.Contains(names, image.Name), "is %s on %s?", image.Name, node.Name)
			assert.Equal(t, stays, slices.Contains(names, image.ID().String()), "is the ID of %s on %s?", image.Name, node.Name)
		}
	}
	assert.Equal(t, restarts, c.harvester.Restarts()[before.restarts:], "Rancher must restart each node once")
	c.requireFootprint(t, before.footprint)
}

// requireImagesRun has each kubelet start a container from every image of the current release.
func (c *cluster) requireImagesRun(t *testing.T, policy corev1.PullPolicy) {
	t.Helper()
	var pods []*corev1.Pod
	for _, node := range c.Nodes {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: imagePodPrefix + node + "-"},
			Spec:       corev1.PodSpec{NodeName: node, RestartPolicy: corev1.RestartPolicyNever},
		}
		for i, image := range c.current.nodeImages() {
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
				Name: fmt.Sprint("image-", i), Image: image.Name, ImagePullPolicy: policy,
				Command: []string{"grep", "-xF", image.Name, "/name"},
			})
		}
		require.NoError(t, c.api.Create(t.Context(), pod))
		pods = append(pods, pod)
	}
	for _, pod := range pods {
		eventually(t, func() error {
			require.NoError(t, c.api.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
			if pod.Status.Phase == corev1.PodSucceeded {
				return nil
			}
			states, err := json.Marshal(pod.Status.ContainerStatuses)
			require.NoError(t, err)
			require.NotEqual(t, corev1.PodFailed, pod.Status.Phase, "%s", states)
			require.NotContains(t, string(states), "ErrImageNeverPull")
			return fmt.Errorf("pod %s is %s: %s", pod.Name, pod.Status.Phase, states)
		})
		require.NoError(t, c.api.Delete(t.Context(), pod))
	}
}

// checkPodSecurity creates copies of the selected pods, as a dry run, in a namespace that enforces the
// restricted level, and returns the API server's first refusal.
func (c *cluster) checkPodSecurity(t *testing.T, selector client.MatchingLabels) error {
	t.Helper()
	var pods corev1.PodList
	require.NoError(t, c.api.List(t.Context(), &pods, client.InNamespace(namespace), selector))
	require.NotEmpty(t, pods.Items, "no pod has the labels %v", selector)
	for _, pod := range pods.Items {
		account := metav1.ObjectMeta{Namespace: restricted, Name: pod.Spec.ServiceAccountName}
		require.NoError(t, client.IgnoreAlreadyExists(c.api.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: account})))
		twin := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: restricted, Name: pod.Name}, Spec: pod.Spec}
		if err := c.api.Create(t.Context(), twin, client.DryRunAll); err != nil {
			return err
		}
	}
	return nil
}

// requireNoRequestRefused reads the API server's audit log. It is the only record of a refusal
// that the manager ignores, such as that of an event.
func (c *cluster) requireNoRequestRefused(t *testing.T) {
	t.Helper()
	var allowed int
	refused := map[string]int{}
	for line := range bytes.Lines(readFile(t, filepath.Join(c.Dir, "logs/cp-audit.log"))) {
		var event struct {
			Verb, RequestURI string
			User             struct{ Username string }
			ResponseStatus   struct{ Code int }
		}
		// The last line may be half written.
		if json.Unmarshal(line, &event) != nil || event.User.Username != "system:serviceaccount:"+namespace+":upgrade-manager" {
			continue
		}
		if event.ResponseStatus.Code == http.StatusForbidden {
			path, _, _ := strings.Cut(event.RequestURI, "?")
			refused[event.Verb+" "+path]++
		} else {
			allowed++
		}
	}
	assert.Empty(t, refused, "the chart's RBAC refused the manager")
	assert.Positive(t, allowed, "the manager did not use the chart's service account")
}

func (c *cluster) requireDeletionRefused(t *testing.T, plan, because string) {
	t.Helper()
	_, err := rig.Output(c.Command(t.Context(), "kubectl", "delete", "upgradeplan", plan, "--wait=false"))
	require.ErrorContains(t, err, "denied the request")
	require.ErrorContains(t, err, because)
}
