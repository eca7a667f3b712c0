package planclient

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

var (
	iso      = upgradeplan.ISO{URL: "http://127.0.0.1:1/next.iso", Checksum: "abc"}
	cordoned = fakecluster.Object{Kind: "Node", Key: "node1", Fields: "spec: {unschedulable: true}"}
)

func newPlan() *upgradeplan.UpgradePlan {
	plan := &upgradeplan.UpgradePlan{Spec: upgradeplan.Spec{Version: "next"}}
	plan.Name = "up"
	return plan
}

// newCluster returns a healthy cluster of one node, with some changes.
func newCluster(t *testing.T, changes ...fakecluster.Object) client.WithWatch {
	return fakecluster.New(t, append(fakecluster.Healthy(1), changes...)...)
}

func hasVersion(t *testing.T, cluster client.Reader) bool {
	version, err := harvester.Versions.Find(t.Context(), cluster, "next")
	require.NoError(t, err)
	return version != nil
}

func TestStartCreatesTheVersionAndThePlan(t *testing.T) {
	plans := &Client{api: newCluster(t)}
	_, err := plans.Find(t.Context(), "")
	require.ErrorIs(t, err, ErrNoPlan)

	verdict, err := plans.Start(t.Context(), newPlan(), iso)
	require.NoError(t, err)
	assert.Equal(t, Verdict{Plan: "up", Started: true, Refusals: []string{}, Warnings: []string{}}, verdict)
	assert.True(t, hasVersion(t, plans.api))
	plan, err := plans.Find(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, "up", plan.Name)
	assert.ErrorIs(t, plans.Resume(t.Context(), plan), ErrNotResumable)

	verdict, err = plans.Start(t.Context(), newPlan(), upgradeplan.ISO{URL: "http://127.0.0.1:1/other.iso"})
	require.NoError(t, err)
	assert.Equal(t, []string{"UpgradePlan up exists already; choose another name", "Version next exists with another URL or checksum; delete it first"}, verdict.Refusals)
}

func TestARefusedStartCreatesNothing(t *testing.T) {
	plans := &Client{api: newCluster(t, cordoned)}
	verdict, err := plans.Start(t.Context(), newPlan(), iso)
	require.NoError(t, err)
	assert.Equal(t, []string{"nodes are cordoned: node1; uncordon them"}, verdict.Refusals)
	assert.False(t, hasVersion(t, plans.api))
	_, err = plans.Find(t.Context(), "")
	assert.ErrorIs(t, err, ErrNoPlan)
}

func TestStartRemovesItsVersionOnlyAfterAClearRefusal(t *testing.T) {
	for failure, kept := range map[error]bool{
		apierrors.NewForbidden(schema.GroupResource{}, "up", errors.New("no")): false,
		apierrors.NewTimeoutError("no answer", 0):                              true,
	} {
		cluster := interceptor.NewClient(newCluster(t), interceptor.Funcs{
			Create: func(ctx context.Context, next client.WithWatch, object client.Object, options ...client.CreateOption) error {
				if _, isPlan := object.(*upgradeplan.UpgradePlan); isPlan {
					return failure
				}
				return next.Create(ctx, object, options...)
			},
		})
		verdict, err := (&Client{api: cluster}).Start(t.Context(), newPlan(), iso)
		assert.ErrorIs(t, err, failure)
		assert.False(t, verdict.Started)
		assert.Equal(t, kept, hasVersion(t, cluster), failure)
	}
}

func TestDryRunWithASilentKubelet(t *testing.T) {
	plans := &Client{api: newCluster(t), core: fakecluster.Kubelets(t, nil), Dial: fakecluster.APIServers(t, map[string]int{"127.0.0.1": 30})}
	_, err := plans.DryRun(t.Context(), newPlan(), iso)
	assert.ErrorContains(t, err, "the kubelet of node1", "a check that could not run must not count as passed")

	plans.api = newCluster(t, cordoned)
	verdict, err := plans.DryRun(t.Context(), newPlan(), iso)
	require.NoError(t, err)
	require.Len(t, verdict.Refusals, 2)
	assert.Contains(t, verdict.Refusals[1], "the kubelet of node1")
}

// answering returns a client whose reads of a plan give these answers in turn. Each is an error
// or the plan's phase.
func answering(answers ...answer) *Client {
	return &Client{api: interceptor.NewClient(nil, interceptor.Funcs{
		Get: func(_ context.Context, _ client.WithWatch, _ client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			next := answers[0]
			answers = answers[1:]
			plan := object.(*upgradeplan.UpgradePlan)
			plan.Name, plan.Status.CurrentPhase = "up", next.phase
			return next.err
		},
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return nil },
	})}
}

type answer struct {
	phase upgradeplan.Phase
	err   error
}

func TestWatch(t *testing.T) {
	var (
		rolling, done = answer{phase: upgradeplan.NodeUpgrading}, answer{phase: upgradeplan.Succeeded}
		down          = answer{err: errors.New("connection refused")}
		proxy404      = answer{err: apierrors.NewGenericServerResponse(404, "get", schema.GroupResource{}, "up", "", 0, true)}
		deleted       = answer{err: apierrors.NewNotFound(schema.GroupResource{}, "up")}
	)
	for name, c := range map[string]struct {
		answers, want []answer
		outages       int
	}{
		"it waits out two outages":      {[]answer{rolling, down, down, rolling, proxy404, done}, []answer{rolling, rolling, done}, 2},
		"the plan is deleted":           {[]answer{rolling, deleted}, []answer{rolling, deleted}, 0},
		"the first read is not retried": {[]answer{down}, []answer{down}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			var got []answer
			outages := 0
			for plan, err := range answering(c.answers...).Watch(t.Context(), "up", func(error) { outages++ }) {
				if err != nil {
					got = append(got, answer{err: err})
					continue
				}
				got = append(got, answer{phase: plan.Status.CurrentPhase})
			}
			assert.Equal(t, c.want, got, name)
			assert.Equal(t, c.outages, outages, name)
		})
	}
}

func TestResumeGivesUpIfTheControllerDoesNotAct(t *testing.T) {
	plans := &Client{api: newCluster(t, fakecluster.Object{Kind: "UpgradePlan", Key: "up",
		Fields: `status: {currentPhase: Failed, provisionGeneration: 2, conditions: [{type: Progressing, status: "False", reason: Failed}]}`})}
	synctest.Test(t, func(t *testing.T) {
		plan, err := plans.Find(t.Context(), "up")
		require.NoError(t, err)
		assert.ErrorContains(t, plans.Resume(t.Context(), plan), "the controller has not acted in "+resumeTimeout.String())
		plan, err = plans.Find(t.Context(), "up")
		require.NoError(t, err)
		assert.True(t, plan.Marked(upgradeplan.AnnotationResume))
	})
}
