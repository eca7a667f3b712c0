package admission

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

func TestValidateCreate(t *testing.T) {
	_, err := webhooks{newCluster(t)}.ValidateCreate(t.Context(), newPlan(t))
	assert.NoError(t, err)

	cluster := newCluster(t, object("Node", "node1", "spec: {unschedulable: true}"))
	_, err = webhooks{cluster}.ValidateCreate(t.Context(), newPlan(t, "metadata: {name: 1up}, spec: {version: v9}"))
	require.True(t, apierrors.IsInvalid(err), err)
	assert.Len(t, err.(apierrors.APIStatus).Status().Details.Causes, 3, "one error has every violation")

	_, err = webhooks{fakecluster.Failing(cluster, "Node", errors.New("timeout"))}.ValidateCreate(t.Context(), newPlan(t))
	assert.True(t, apierrors.IsInternalError(err), err)
}

func TestValidateUpdateChecksOnlyNewPauseNodes(t *testing.T) {
	hooks := webhooks{newCluster(t, object("Node", "node1", "spec: {unschedulable: true}"))}
	pausing := func(nodes string) *upgradeplan.UpgradePlan {
		return newPlan(t, "spec: {nodeUpgradeOption: {pauseNodes: ["+nodes+"]}}")
	}
	_, err := hooks.ValidateUpdate(t.Context(), pausing("removed"), pausing("removed, node1"))
	assert.NoError(t, err)
	_, err = hooks.ValidateUpdate(t.Context(), pausing("removed"), pausing("node9"))
	assert.ErrorContains(t, err, "there is no node node9")
}

func TestValidateDelete(t *testing.T) {
	for _, c := range []struct {
		status string
		// These say whether deletion is allowed without and with the annotation.
		plain, annotated bool
	}{
		{"", true, true},
		{succeeded, true, true},
		{failed, true, true},
		{halted, false, true},
		{running(upgradeplan.Initializing), false, true},
		{running(upgradeplan.ImagePreloaded), false, true},
		{running(upgradeplan.ClusterUpgrading), false, false},
		{running(upgradeplan.ClusterUpgraded), false, false},
		{running(upgradeplan.NodeUpgrading), false, false},
		{running(upgradeplan.NodeUpgraded), false, false},
		{running(upgradeplan.CleaningUp), false, true},
	} {
		_, err := webhooks{}.ValidateDelete(t.Context(), newPlan(t, c.status))
		assert.Equal(t, c.plain, err == nil, c.status)
		warnings, err := webhooks{}.ValidateDelete(t.Context(), newPlan(t, c.status, annotated(upgradeplan.AnnotationAllowDeletion, "true")))
		assert.Equal(t, c.annotated, err == nil, "with the annotation: %s", c.status)
		assert.Equal(t, c.status == halted, len(warnings) > 0, c.status)
	}
}

func TestValidateBuiltInUpgrade(t *testing.T) {
	for _, c := range []struct {
		// owner is the UID of the plan that the Upgrade names.
		name, plan, owner    string
		mayCreate, mayDelete bool
	}{
		{"after a plan", succeeded, "", true, true},
		{"beside a running plan", running(upgradeplan.ImagePreloading), "", false, true},
		{"beside a halted plan", halted, "", false, false},
		{"the plan's own Upgrade", running(upgradeplan.ImagePreloading), "uid", true, true},
		{"another plan's Upgrade", running(upgradeplan.ImagePreloading), "other", false, true},
	} {
		hooks := webhooks{newCluster(t, object("UpgradePlan", "up", "metadata: {uid: uid}, "+c.plan))}
		for operation, allowed := range map[admissionv1.Operation]bool{admissionv1.Create: c.mayCreate, admissionv1.Delete: c.mayDelete} {
			request := admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{Name: "up", Operation: operation}}
			request.Object.Raw = []byte(`{"metadata": {"annotations": {"management.harvesterhci.io/upgrade-plan-uid": "` + c.owner + `"}}}`)
			assert.Equal(t, allowed, hooks.validateBuiltInUpgrade(t.Context(), request).Allowed, "%s %s", operation, c.name)
		}
	}
}
