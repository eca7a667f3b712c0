//go:build compat && integration

package compat

import (
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/harness"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

func TestReleasedUpgradePlanCarriesOn(t *testing.T) {
	eachRelease(t, func(t *testing.T, released, tree version) {
		// The released manager is killed while each of these Jobs runs.
		for _, job := range []string{"checksum", "image-preload node1", "cluster-upgrade", "post-drain node1", "image-cleanup node1"} {
			t.Run("during "+job, func(t *testing.T) {
				c := newCluster(t)
				settings := c.settings()
				c.Follow(jobFate(job, simcluster.Fate{Runs: true}))
				manager := c.startPlan(released)
				c.awaitJob(job)
				manager.Kill()

				awaitReconcile(t, c.startManager(tree))
				c.Follow(simcluster.Script{})
				c.requireUpgraded(settings)
				ran := slices.Sorted(slices.Values(c.Observed().Ran()))
				assert.Equal(t, slices.Compact(slices.Clone(ran)), ran, "a Job ran twice")
			})
		}
		// The released manager made no Upgrade for this profile, so Harvester took the node's drain taint away.
		t.Run("stuck in pre-drain", func(t *testing.T) {
			const job = "pre-drain node2"
			c := newCluster(t)
			settings := c.settings()
			c.Follow(jobFate(job, simcluster.Fate{Runs: true}))
			manager := c.startPlan(released)
			c.awaitJob(job)
			manager.Kill()

			c.startManager(tree)
			c.Eventually(func(t *assert.CollectT) {
				assert.Len(t, slices.DeleteFunc(c.Observed().Ran(), func(ran string) bool { return ran != job }), 2, "the script must taint its node again")
				assert.Equal(t, `"Upgrading"`, c.Field("{apiVersion: harvesterhci.io/v1beta1, kind: Upgrade, metadata: {name: up, namespace: harvester-system}}",
					"metadata", "labels", "harvesterhci.io/upgradeState"))
			})
			c.Follow(simcluster.Script{})
			c.requireUpgraded(settings)
		})
		t.Run("after a failure in the node roll", func(t *testing.T) {
			c := newCluster(t)
			settings := c.settings()
			c.Follow(jobFate("pre-drain node1", simcluster.Fate{Fails: true, Log: "a VM would not migrate"}))
			manager := c.startPlan(released)
			require.True(t, c.AwaitEnd("up").Status.Halted())
			manager.Kill()

			operator := c.connect(tree, c.AdminKubeconfig())
			assert.Regexp(t, "(?s)Outcome: +halted.*attempt-failed +node1.*This plan has no record", string(operator.succeed("report $CLUSTER --bundle case.tar.gz")))

			c.startManager(tree)
			c.Follow(simcluster.Script{})
			operator.succeed("resume $CLUSTER")
			c.requireUpgraded(settings)
			assert.Contains(t, string(operator.succeed("report $CLUSTER --logs")), "a VM would not migrate")
		})
		t.Run("after its end", func(t *testing.T) {
			c := newCluster(t)
			c.startPlan(released)
			c.AwaitEnd("up")
			report := string(c.connect(tree, c.AdminKubeconfig()).succeed("report $CLUSTER"))
			assert.Regexp(t, "(?s)Outcome: +succeeded.*v1.7.1 to v1.8.0.*"+c.SampleSum()+".*The checks at the start.*The bytes loaded on node1", report)
		})
	})
}

func (c *cluster) startPlan(v version) *harness.Server {
	manager := c.startManager(v)
	c.connect(v, c.AdminKubeconfig()).succeed("start $ISO $CLUSTER --name up --sha512 $SUM")
	return manager
}

var reconciled = regexp.MustCompile(`(?m)^controller_runtime_reconcile_time_seconds_count\S* [1-9]`)

// awaitReconcile waits until the manager has acted on the plan as it found it.
func awaitReconcile(t *testing.T, manager *harness.Server) {
	manager.AwaitOK(t, "/metrics")
	manager.Await(t, "it had reconciled", func() bool { return reconciled.Match(get(t, manager.URL+"/metrics")) })
}

// settings gives what a plan changes while it runs. The plan's annotations hold the values to put back.
func (c *cluster) settings() []string {
	return []string{
		c.Field(simcluster.Replenishment, "value"),
		c.Field(simcluster.Descheduler, "spec", "enabled"),
		c.Field(simcluster.Chart, "spec", "values"),
		c.Field(simcluster.Provisioning, "spec", "rkeConfig", "upgradeStrategy"),
	}
}

func (c *cluster) requireUpgraded(settings []string) {
	c.t.Helper()
	status := c.AwaitEnd("up").Status
	require.Equal(c.t, upgradeplan.Succeeded, status.CurrentPhase, status.Detail())
	assert.Equal(c.t, settings, c.settings())
	assert.ElementsMatch(c.t, c.Nodes, c.Observed().Drained, "each node is drained and restarted once")
	assert.Empty(c.t, c.Observed().Undrained)
	assert.Equal(c.t, strconv.Itoa(simcluster.FirstGeneration+1), c.Field(simcluster.Provisioning, "spec", "rkeConfig", "provisionGeneration"))
	c.Eventually(func(t *assert.CollectT) {
		assert.Empty(t, c.AwaitEnd("up").Finalizers)
	})
}
