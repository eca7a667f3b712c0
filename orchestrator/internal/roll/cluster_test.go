package roll

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/plantest"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

func TestTheRollStartsOnceAndKeepsItsHooksUntilItEnds(t *testing.T) {
	ctx := t.Context()
	provisioning := harvester.Clusters.Named(harvester.LocalCluster)
	provisioning.Object["spec"] = map[string]any{"rkeConfig": map[string]any{"provisionGeneration": int64(4)}}
	live := plantest.Cluster(t, provisioning, plantest.Plan(upgradeplan.Status{ReleaseMetadata: &upgradeplan.ReleaseMetadata{Kubernetes: "v1.35.2+rke2r1"}}))
	reconcile := func(c client.Client) Cluster {
		return Cluster{Client: c, State: plantest.Load(t, c), HooksChecked: new(time.Time)}
	}
	stored := func() *harvester.Cluster {
		cluster, err := harvester.Clusters.Find(ctx, live, harvester.LocalCluster)
		require.NoError(t, err)
		return cluster
	}

	losesTheAnswer := interceptor.NewClient(live, interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
			require.NoError(t, c.Patch(ctx, object, patch))
			return plantest.ErrUnavailable
		},
	})
	require.ErrorIs(t, reconcile(losesTheAnswer).startRoll(ctx), plantest.ErrUnavailable)
	require.NoError(t, reconcile(live).startRoll(ctx))
	assert.EqualValues(t, 5, stored().Spec.RKEConfig.ProvisionGeneration)
	assert.Equal(t, "v1.35.2+rke2r1", stored().Spec.KubernetesVersion)

	cluster := reconcile(live)
	require.NoError(t, cluster.RemoveHooks(ctx))
	assert.True(t, hasHooks(stored()))
	cluster.State.Enter(ctx, upgradeplan.CleaningUp)
	require.NoError(t, cluster.RemoveHooks(ctx))
	assert.Nil(t, stored().Spec.RKEConfig.UpgradeStrategy)
}
