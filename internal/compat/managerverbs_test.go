//go:build compat && integration

package compat

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/simcluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

func TestManagerExitCodesJSONAndMetrics(t *testing.T) {
	compareFacts(t, func(t *testing.T, v version) facts {
		c := newCluster(t)
		s := c.connect(v, c.AdminKubeconfig())
		s.record(
			"--version", "no-such-verb", "run $CLUSTER", "start $CLUSTER", "start $ISO $CLUSTER --sha512 0f", "start absent.yaml $CLUSTER",
			"status --kubeconfig absent", "status $CLUSTER # with no plan", "resume absent $CLUSTER",
			"multus-skip create --host-root .", "multus-skip remove --host-root .", "multus-skip other --host-root .",
			"start $ISO $CLUSTER --dry-run -o json",
		)

		c.Follow(jobFate("pre-drain node1", simcluster.Fate{Runs: true}))
		manager := c.startManager(v)
		s.record("start $ISO $CLUSTER --name up --sha512 $SUM -o json")
		c.awaitJob("pre-drain node1")
		c.Await("up", func(status upgradeplan.Status) bool { return status.NodeState("node1") == upgradeplan.NodePreDraining })
		require.NoError(t, s.seen.addMetrics(get(t, manager.URL+"/metrics")))
		s.record("status $CLUSTER -o json", "start $ISO $CLUSTER --name second -o json", "resume $CLUSTER # while it runs")

		c.Follow(jobFate("pre-drain node1", simcluster.Fate{Fails: true, Log: "a VM would not migrate"}))
		c.AwaitEnd("up")
		s.record("status $CLUSTER -o json # after the failure")

		c.Follow(simcluster.Script{})
		s.record("resume up $CLUSTER", "status up $CLUSTER --watch", "status up $CLUSTER -o json")
		if v.commit != "" {
			s.requireCoverage()
		}
		return s.seen
	})
}
