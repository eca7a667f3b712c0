package planstate_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/plantest"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

func TestTheCheckpointKeepsItsReleasedFormat(t *testing.T) {
	const annotation = "management.harvesterhci.io/ledger"
	const released = `{"planUID":"plan-uid","payload":"iso","payloadImage":"image","stream":true,"skipDiskCheck":true,"thresholds":{"node1":70},` +
		`"isoSHA512":"sum","isoValidator":"etag","isoSize":1,"archiveBytes":2,"cleanupSkipped":"why","keepListStored":true,` +
		`"nodesTouched":true,"multusSkipped":true,"notes":["note"]}`
	checkpoint := planstate.Checkpoint{
		PlanUID: "plan-uid", Payload: "iso", PayloadImage: "image", Stream: true, SkipDiskCheck: true, GCThresholds: map[string]int{"node1": 70},
		ISOSHA512: "sum", ISOValidator: "etag", ISOSize: 1, ArchiveBytes: 2, CleanupSkipReason: "why", KeepListStored: true,
		NodesNeedTeardown: true, RollPrepared: true, Notes: []string{"note"},
	}
	cluster := plantest.Cluster(t, plantest.Plan(upgradeplan.Status{}))
	state := plantest.Load(t, cluster)
	state.Checkpoint = checkpoint
	require.NoError(t, state.SaveMetadata(t.Context()))

	saved := plantest.Load(t, cluster)
	assert.JSONEq(t, released, saved.Plan.Annotations[annotation])
	assert.Equal(t, checkpoint, saved.Checkpoint)
}

func TestSavingMetadataKeepsTheUnsavedStatus(t *testing.T) {
	cluster := plantest.Cluster(t, plantest.Plan(upgradeplan.Status{}))
	state := plantest.Load(t, cluster)
	state.Plan.Status.PreviousVersion, state.Checkpoint.ISOSize = "v1.7.1", 1
	require.NoError(t, state.SaveMetadata(t.Context()))
	assert.Empty(t, plantest.Load(t, cluster).Plan.Status.PreviousVersion)
	require.NoError(t, state.SaveStatus(t.Context()))
	assert.Equal(t, "v1.7.1", plantest.Load(t, cluster).Plan.Status.PreviousVersion)
}

func TestAStaleStateCannotOverwriteTheCheckpoint(t *testing.T) {
	cluster := plantest.Cluster(t, plantest.Plan(upgradeplan.Status{}))
	first, stale := plantest.Load(t, cluster), plantest.Load(t, cluster)
	first.Checkpoint.NodesNeedTeardown, stale.Checkpoint.ISOSize = true, 1
	require.NoError(t, first.SaveMetadata(t.Context()))
	assert.True(t, apierrors.IsConflict(stale.SaveMetadata(t.Context())))
}

func TestARepeatedReconcileRecordsAnEventOnce(t *testing.T) {
	cluster := plantest.Cluster(t, plantest.Plan(upgradeplan.Status{}))
	for range 2 {
		plantest.Load(t, cluster).Enter(t.Context(), upgradeplan.Initializing)
	}
	var events corev1.EventList
	require.NoError(t, cluster.List(t.Context(), &events))
	require.Len(t, events.Items, 1)
	assert.Equal(t, "Entered phase Initialize", events.Items[0].Message)
}
