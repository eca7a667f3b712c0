package settings

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/plantest"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

func TestTheValueFromBeforeTheUpgradeIsRestored(t *testing.T) {
	longhorn := harvester.LonghornSettings.Named(replenishmentSetting)
	longhorn.Object["value"] = "600"
	cluster := plantest.Cluster(t, plantest.Plan(upgradeplan.Status{}), longhorn)
	overrides := func() Overrides { return Overrides{Client: cluster, State: plantest.Load(t, cluster)} }
	value := func() string {
		setting, err := harvester.LonghornSettings.Find(t.Context(), cluster, replenishmentSetting)
		require.NoError(t, err)
		return setting.Value
	}
	require.NoError(t, overrides().ExtendReplenishment(t.Context()))
	assert.Equal(t, "1800", value())

	require.NoError(t, writeReplenishment(t.Context(), cluster, "900"))
	require.NoError(t, overrides().ExtendReplenishment(t.Context()))
	assert.Equal(t, "1800", value())

	require.NoError(t, overrides().Restore(t.Context()))
	assert.Equal(t, "600", value())
	assert.NotContains(t, overrides().State.Plan.Annotations, annotationReplenishment)

	require.NoError(t, writeReplenishment(t.Context(), cluster, "3600"))
	require.NoError(t, overrides().ExtendReplenishment(t.Context()))
	assert.Equal(t, "3600", value(), "a longer interval is left alone")
	assert.NotContains(t, overrides().State.Plan.Annotations, annotationReplenishment)
}

func TestAValueThatSomeoneChangedMeanwhileStays(t *testing.T) {
	longhorn, chart := harvester.LonghornSettings.Named(replenishmentSetting), harvester.ManagedCharts.Named(harvesterChart)
	longhorn.Object["value"] = "600"
	cluster := plantest.Cluster(t, plantest.Plan(upgradeplan.Status{}), longhorn, chart)
	overrides := func() Overrides { return Overrides{Client: cluster, State: plantest.Load(t, cluster)} }
	require.NoError(t, overrides().ExtendReplenishment(t.Context()))
	require.NoError(t, overrides().StopWorkloadUpdates(t.Context()))
	require.NoError(t, writeReplenishment(t.Context(), cluster, "7200"))
	require.NoError(t, writeUpdateMethods(t.Context(), cluster, `["Evict"]`))

	require.NoError(t, overrides().Restore(t.Context()))
	seconds, err := readReplenishment(t.Context(), cluster)
	require.NoError(t, err)
	assert.Equal(t, "7200", seconds)
	methods, err := UpdateMethods(t.Context(), cluster)
	require.NoError(t, err)
	assert.JSONEq(t, `["Evict"]`, methods)
	assert.Len(t, overrides().State.Checkpoint.Notes, 2)
	assert.NotContains(t, overrides().State.Plan.Annotations, annotationReplenishment)
}
