package stage

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
)

// upgraded puts the cluster on the mirror's release.
var upgraded = objects{running("v1.8.0"), onNewOS("node1"), onNewOS("node2"), onNewOS("node3")}

func onNewOS(name string) fakecluster.Object {
	return node(name, "status: {nodeInfo: {osImage: Harvester v1.8.0}}")
}

// changingVerbs holds the calls that change nodes, each with a cluster that allows it.
var changingVerbs = map[string]struct {
	allowedBy objects
	call      func(context.Context, *Client) (Report, error)
}{
	"stage":   {nil, func(ctx context.Context, c *Client) (Report, error) { return c.Stage(ctx, Options{}) }},
	"unstage": {nil, func(ctx context.Context, c *Client) (Report, error) { return c.Unstage(ctx, UnstageOptions{}) }},
	"cleanup": {upgraded, func(ctx context.Context, c *Client) (Report, error) {
		return c.Cleanup(ctx, CleanupOptions{From: "v1.7.1", Apply: true})
	}},
}

func TestNothingChangesWhileAnUpgradeRuns(t *testing.T) {
	upgrade := func(labels string) fakecluster.Object {
		return fakecluster.Object{Kind: "Upgrade", Key: busyUpgrade.Key, Fields: "metadata: {labels: {" + labels + "}}"}
	}
	plan := func(phase string) fakecluster.Object {
		return fakecluster.Object{Kind: "UpgradePlan", Key: "up", Fields: "status: {currentPhase: '" + phase + "'}"}
	}
	for object, refused := range map[fakecluster.Object]bool{
		busyUpgrade: true,
		upgrade("harvesterhci.io/upgradeState: UpgradingNodes"):                                     true,
		upgrade("harvesterhci.io/upgradeState: Succeeded, harvesterhci.io/upgradeCleanup: Pending"): true,
		upgrade("harvesterhci.io/upgradeState: Succeeded"):                                          false,
		plan(""): true, plan("NodeUpgrading"): true, plan("Succeeded"): false,
	} {
		for name, verb := range changingVerbs {
			clusterTest(t, plainMirror, append(objects{object}, verb.allowedBy...), func(t *testing.T, c *cluster) {
				_, err := verb.call(t.Context(), c.Client)
				if !refused {
					require.NoError(t, err, "%s with %v", name, object)
					return
				}
				require.ErrorIs(t, err, ErrUpgradeRunning, "%s with %v", name, object)
				assert.Empty(t, c.jobs)
			})
		}
	}
}

func TestAnUpgradeThatCannotBeRuledOutStopsEveryChange(t *testing.T) {
	forbidden := errors.New("forbidden")
	for name, verb := range changingVerbs {
		for _, kind := range []string{"Upgrade", "UpgradePlan"} {
			clusterTest(t, plainMirror, verb.allowedBy, func(t *testing.T, c *cluster) {
				_, err := verb.call(t.Context(), c.connect(fakecluster.Failing(c.api, kind, forbidden), plainMirror))
				require.ErrorIs(t, err, forbidden, "%s without %s", name, kind)
				assert.Empty(t, c.jobs)
			})
		}
	}
}

func TestNothingRunsOnAClusterThatIsNotHarvester(t *testing.T) {
	for name, verb := range changingVerbs {
		for kind, cause := range map[string]error{"Setting": &meta.NoKindMatchError{}, "Node": errors.New("connection refused")} {
			clusterTest(t, plainMirror, verb.allowedBy, func(t *testing.T, c *cluster) {
				_, err := verb.call(t.Context(), c.connect(fakecluster.Failing(c.api, kind, cause), plainMirror))
				require.ErrorIs(t, err, ErrNoHarvester, "%s without %s", name, kind)
				assert.Empty(t, c.jobs)
			})
		}
	}
}

func TestAnUpgradeThatStartsMeanwhileStopsTheRun(t *testing.T) {
	for name, verb := range changingVerbs {
		clusterTest(t, plainMirror, verb.allowedBy, func(t *testing.T, c *cluster) {
			c.on(name, "node1", func(o *outcome) { o.takes = time.Minute; c.add(busyUpgrade) })
			report, err := verb.call(t.Context(), c.Client)
			require.ErrorIs(t, err, ErrUpgradeRunning, name)
			assert.Equal(t, []Result{Failed, OK, OK}, results(report))
			c.assertNothingLeft()
		})
	}
}

func TestOnlyAReleaseThatTheClusterCanTakeIsStaged(t *testing.T) {
	clusterTest(t, plainMirror, objects{running("v1.6.1")}, func(t *testing.T, c *cluster) {
		_, err := c.Stage(t.Context(), Options{})
		require.ErrorIs(t, err, ErrNotEligible)
		assert.Empty(t, c.jobs)
		report, err := c.Stage(t.Context(), Options{Force: true})
		require.NoError(t, err)
		assert.Contains(t, report.Warnings[0], "Harvester will refuse this upgrade")
	})
	clusterTest(t, plainMirror, objects{node("node2", "status: {nodeInfo: {architecture: arm64}}")}, func(t *testing.T, c *cluster) {
		_, err := c.Stage(t.Context(), Options{Force: true})
		require.ErrorIs(t, err, ErrWrongRelease)
		assert.Empty(t, c.jobs)
	})
}

func TestTwoRunsDoNotCollide(t *testing.T) {
	for name, verb := range changingVerbs {
		clusterTest(t, plainMirror, verb.allowedBy, func(t *testing.T, c *cluster) {
			c.on(name, "node1", func(o *outcome) { o.takes = time.Minute })
			time.AfterFunc(30*time.Second, func() {
				_, err := verb.call(t.Context(), c.connect(c.api, plainMirror))
				assert.ErrorIs(t, err, ErrLocked, name)
				assert.ErrorContains(t, err, name+" v1.8.0 on ")
				_, err = c.connect(c.api, plainMirror).Audit(t.Context(), AuditOptions{})
				assert.NoError(t, err, "an audit needs no lock")
			})
			_, err := verb.call(t.Context(), c.Client)
			require.NoError(t, err, name)
			assert.Equal(t, allNodes, c.nodesOf(name))
			c.assertNothingLeft()
		})
	}
}

func TestARunTakesOverFromOneThatWasKilled(t *testing.T) {
	clusterTest(t, guardedMirror, nil, func(t *testing.T, c *cluster) {
		// A run that can delete nothing leaves what a killed one would.
		killed := errors.New("killed")
		dying := c.connect(interceptor.NewClient(c.api, interceptor.Funcs{
			Delete: func(context.Context, client.WithWatch, client.Object, ...client.DeleteOption) error { return killed },
			DeleteAllOf: func(ctx context.Context, store client.WithWatch, object client.Object, options ...client.DeleteAllOfOption) error {
				if len(c.ran("measure")) > 0 {
					return killed
				}
				return store.DeleteAllOf(ctx, object, options...)
			},
		}), guardedMirror)
		_, err := dying.Stage(t.Context(), Options{})
		require.ErrorIs(t, err, killed)

		var progress []string
		c.OnProgress = func(_, activity string) { progress = append(progress, activity) }
		_, err = c.Stage(t.Context(), Options{})
		require.NoError(t, err)
		assert.Contains(t, progress[0], "whether an earlier run is still alive")
		c.assertNothingLeft()
	})
}

func TestARunThatLosesTheLockStops(t *testing.T) {
	clusterTest(t, plainMirror, nil, func(t *testing.T, c *cluster) {
		c.on("stage", "", func(o *outcome) { o.takes = time.Minute })
		time.AfterFunc(31*time.Second, func() {
			assert.NoError(t, c.api.DeleteAllOf(t.Context(), &coordinationv1.Lease{}, client.InNamespace("harvester-system")))
		})
		report, err := c.Stage(t.Context(), Options{})
		require.ErrorIs(t, err, ErrLocked)
		assert.False(t, slices.Contains(results(report), OK))
		c.assertNothingLeft()
	})
}
