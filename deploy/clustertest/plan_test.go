//go:build cluster

package clustertest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
)

const (
	streamed       = "management.harvesterhci.io/iso-source: stream"
	profileISO     = "management.harvesterhci.io/payload: iso"
	allowDeletion  = "management.harvesterhci.io/allow-deletion=true"
	planLabel      = "management.harvesterhci.io/upgrade-plan"
	componentLabel = "management.harvesterhci.io/upgrade-component"
)

// planManifest takes the annotations and the spec as YAML flow maps without their braces.
func planManifest(name, annotations, spec string) string {
	return fmt.Sprintf(`apiVersion: management.harvesterhci.io/v1beta1
kind: UpgradePlan
metadata: {name: %s, annotations: {%s}}
spec: {%s}
`, name, annotations, spec)
}

// planStatus repeats the published API, so that a test fails if the manager's types drift from it.
type planStatus struct {
	Phase      string             `json:"currentPhase"`
	Conditions []metav1.Condition `json:"conditions"`
	History    []struct {
		Phase string `json:"phase"`
	} `json:"phaseTransitionTimestamps"`
	Nodes map[string]struct {
		State   string `json:"state"`
		Message string `json:"message"`
	} `json:"nodeUpgradeStatuses"`
}

func (p planStatus) message(conditionType string) string {
	if condition := meta.FindStatusCondition(p.Conditions, conditionType); condition != nil {
		return condition.Message
	}
	return ""
}

func (p planStatus) cause() string { return p.message("Progressing") }

func (p planStatus) phases() (phases []string) {
	for _, entry := range p.History {
		phases = append(phases, entry.Phase)
	}
	return phases
}

func (p planStatus) headline() string {
	return fmt.Sprintf("%s %q %s", p.Phase, p.cause(), p.message("Degraded"))
}

func (p planStatus) String() string {
	return fmt.Sprintf("%s %v", p.headline(), p.Nodes)
}

func (c *cluster) planStatus(t *testing.T, name string) planStatus {
	t.Helper()
	object := standin.Object("management.harvesterhci.io/v1beta1", "UpgradePlan", "", name)
	require.NoError(t, c.api.Get(t.Context(), client.ObjectKeyFromObject(object), object))
	var plan struct {
		Status planStatus `json:"status"`
	}
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &plan))
	return plan.Status
}

// awaitPlan logs the plan's progress until reached holds, and fails at once if the plan ends first.
func (c *cluster) awaitPlan(t *testing.T, name string, reached func(planStatus) bool) (status planStatus) {
	t.Helper()
	var shown string
	eventually(t, func() error {
		if status = c.planStatus(t, name); status.headline() != shown {
			shown = status.headline()
			t.Log(time.Now().Format(time.TimeOnly), name, shown)
		}
		if reached(status) {
			return nil
		}
		require.NotContains(t, []string{"Succeeded", "Failed"}, status.Phase, "plan %s ended: %s", name, status)
		return fmt.Errorf("plan %s is %s", name, status)
	})
	return status
}

func inPhase(phase string) func(planStatus) bool {
	return func(status planStatus) bool { return status.Phase == phase }
}

func nodeIn(node, state string) func(planStatus) bool {
	return func(status planStatus) bool { return status.Nodes[node].State == state }
}
