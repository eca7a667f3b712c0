//go:build upstream && integration

package orchestrator_test

import (
	"encoding/base64"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/upstream"
)

func realControllers(s *scene) func(string) bool {
	kubeconfig := s.AdminKubeconfig()
	content, err := os.ReadFile(kubeconfig)
	require.NoError(s.t, err)
	s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: local-kubeconfig, namespace: fleet-local}, data: {value: %s}}", base64.StdEncoding.EncodeToString(content))
	for _, node := range s.Nodes {
		s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: plan-%s, namespace: fleet-local, labels: {%s: 'true'}}}", node, standin.LabelRealDrain)
	}
	upstream.Webhook(s.t, s.Client, kubeconfig)
	controllers := upstream.Controllers(s.t, kubeconfig)
	return func(node string) bool {
		return regexp.MustCompile("Node " + node + " is on upgrade|Removing taints .* from node " + node).MatchString(controllers.Output())
	}
}

func TestUpstreamControllers(t *testing.T) { besideHarvester(t, realControllers) }

// This is the control for the claim that Harvester leaves the plan's Upgrade alone.
func TestUpstreamTakesUpAnOrdinaryUpgrade(t *testing.T) {
	s := harvesterScene{scene: newScene(t, 2)}
	t.Cleanup(s.dropFinalizers)
	upstream.Controllers(t, s.AdminKubeconfig())
	require.NoError(t, s.Client.Create(t.Context(), upstream.Upgrade("up", "v1.8.0")))
	s.Eventually(func(t *assert.CollectT) {
		assert.Equal(t, `"true"`, s.Field(inertUpgrade, "metadata", "labels", "harvesterhci.io/latestUpgrade"))
	})
}

func TestUpstreamForgetsStoppedVMsAndThePlanDoesNot(t *testing.T) {
	const vmi = "{apiVersion: kubevirt.io/v1, kind: VirtualMachineInstance, metadata: {name: NAME, namespace: default, labels: {kubevirt.io/nodeName: node2}}, spec: {nodeSelector: {a: b}}}"
	s := newScene(t, 2)
	restoresVMsOfEveryAttempt(s, func(vm string) {
		instance := s.Object(strings.Replace(vmi, "NAME", vm, 1))
		require.NoError(t, s.Client.Create(t.Context(), instance))
		detector := upstream.Start(t, "record-vms", s.AdminKubeconfig(), "node2", "up")
		detector.Await(t, "it had replaced the list", func() bool { return s.Field(restoreList, "data", "node2") == `"default/`+vm+`"` })
		require.NoError(t, s.Client.Delete(t.Context(), instance))
	})
}

func TestUpstreamLetsOurAddonBeDeleted(t *testing.T) {
	s := newScene(t, 1)
	manifest, err := os.ReadFile(testkit.Path("deploy/manifests/addon.yaml"))
	require.NoError(t, err)
	ours, unlabelled := s.Object(string(manifest)), s.Object(string(manifest))
	unlabelled.SetLabels(nil)
	upstream.Webhook(t, s.Client, s.AdminKubeconfig())

	require.NoError(t, s.Client.Create(t.Context(), unlabelled))
	assert.ErrorContains(t, s.Client.Delete(t.Context(), unlabelled), "cannot be deleted")
	require.NoError(t, standin.Apply(t.Context(), s.Client, ours))
	assert.NoError(t, s.Client.Delete(t.Context(), ours))
}
