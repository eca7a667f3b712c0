// Package plantest gives unit tests a plan and its planstate.State in controller-runtime's
// fake client, with no API server.
package plantest

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// ErrUnavailable is an error for a test to inject, for example with fakecluster.Failing.
var ErrUnavailable = errors.New("the API server is restarting")

// Plan returns a plan called "up" that has the status and an empty checkpoint.
func Plan(status upgradeplan.Status) *upgradeplan.UpgradePlan {
	return &upgradeplan.UpgradePlan{Status: status, ObjectMeta: metav1.ObjectMeta{
		Name: "up", UID: "plan-uid", Finalizers: []string{upgradeplan.Finalizer},
		Annotations: map[string]string{planstate.AnnotationCheckpoint: `{"planUID":"plan-uid","payload":"toolkit"}`},
	}}
}

// Cluster returns a client of a cluster that holds the objects.
func Cluster(t *testing.T, objects ...client.Object) client.WithWatch {
	t.Helper()
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(clientscheme.AddToScheme(scheme), upgradeplan.AddToScheme(scheme)))
	return fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&upgradeplan.UpgradePlan{}).WithObjects(objects...).Build()
}

// Load reads the plan "up", as a reconcile does at its start.
func Load(t *testing.T, cluster client.Client) *planstate.State {
	t.Helper()
	plan := &upgradeplan.UpgradePlan{}
	require.NoError(t, cluster.Get(t.Context(), client.ObjectKey{Name: "up"}, plan))
	return planstate.New(cluster, plan)
}
