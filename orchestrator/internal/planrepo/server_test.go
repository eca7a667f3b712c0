package planrepo

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/plantest"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

func TestNothingIsCreatedAfterAFailedRead(t *testing.T) {
	cluster := plantest.Cluster(t, plantest.Plan(upgradeplan.Status{ISOImageID: "up-iso"}))
	state := plantest.Load(t, cluster)
	build := manifests.Builder{Plan: state.Plan}
	server := Server{Client: cluster, Cache: fakecluster.Failing(cluster, "Deployment", plantest.ErrUnavailable), State: state, Build: build, ISO: ISOAccess{Client: cluster, State: state, Build: build}}
	deployments := func() []appsv1.Deployment {
		var list appsv1.DeploymentList
		require.NoError(t, cluster.List(t.Context(), &list))
		return list.Items
	}
	assert.ErrorIs(t, server.Start(t.Context()), plantest.ErrUnavailable)
	assert.Empty(t, deployments())

	server.Cache = cluster
	assert.EqualError(t, server.Start(t.Context()), "waiting for the repo's Deployment")
	assert.Len(t, deployments(), 1)
	assert.EqualError(t, server.Start(t.Context()), "waiting for the repo's Service")
	assert.EqualError(t, server.Start(t.Context()), "waiting for the repo's pods, of which 0 of 1 are ready")
}
