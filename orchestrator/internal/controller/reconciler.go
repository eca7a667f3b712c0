// Package controller reconciles UpgradePlans. It holds the table of phases, gives each
// phase's work what it needs, and sets up the watches, the cache and the metrics.
package controller

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/record"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// pollInterval is how often a waiting plan is looked at again. No watch reports a deadline
// that passes, a new progress line or a repo that starts to answer.
const pollInterval = 2 * time.Second

// maxPlanAge is how old the plan may be when the controller starts to act on it.
const maxPlanAge = 200 * time.Millisecond

// Options configures the controller. orchestrator.Config describes the fields that it shares.
type Options struct {
	// Client talks to the API server directly.
	Client    client.Client
	Logs      jobs.LogReader
	Preflight preflight.Cluster

	Image             string
	ImagePullPolicy   corev1.PullPolicy
	Payload           upgradeplan.Payload
	RepoURL           string
	JobBackoffLimit   int32
	PodStartDeadline  time.Duration
	PreflightPatience time.Duration
}

type reconciler struct {
	Options
	// cache may lag behind the controller's own writes, and its objects must not be changed.
	cache client.Reader

	// These are all that is kept between reconciles, and a restart may lose them.
	recorders    map[string]planRecorder
	progress     jobs.Progress
	hooksChecked time.Time
}

// planRecorder has the UID, because a new plan can take the name of a deleted one.
type planRecorder struct {
	uid types.UID
	*record.Recorder
}

func (r *reconciler) recorderOf(plan *upgradeplan.UpgradePlan) *record.Recorder {
	if r.recorders[plan.Name].uid != plan.UID {
		r.recorders[plan.Name] = planRecorder{plan.UID, &record.Recorder{Client: r.Client, Cache: r.cache, Core: r.Preflight.Core, Manager: r.Image}}
	}
	return r.recorders[plan.Name].Recorder
}

// readPlan returns nil, and no error, for a plan that is gone.
func (r *reconciler) readPlan(ctx context.Context, name string) (*upgradeplan.UpgradePlan, error) {
	plan := &upgradeplan.UpgradePlan{}
	err := r.Client.Get(ctx, client.ObjectKey{Name: name}, plan)
	if apierrors.IsNotFound(err) {
		delete(r.recorders, name)
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return plan, nil
}

// Reconcile advances the plan by at most one phase. It reads the plan from the API server,
// because acting on a stale phase would recreate what a later phase has removed.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	plan, err := r.readPlan(ctx, request.Name)
	if plan == nil {
		return reconcile.Result{}, err
	}
	read := time.Now()
	stillRecording := r.recorderOf(plan).Observe(ctx, plan)
	// A log can take long to read, and the plan may have been paused or aborted meanwhile.
	if time.Since(read) > maxPlanAge {
		if plan, err = r.readPlan(ctx, request.Name); plan == nil {
			return reconcile.Result{}, err
		}
	}
	nodes, err := harvester.ListNodes(ctx, r.cache)
	if err != nil {
		return reconcile.Result{}, err
	}
	state := planstate.New(r.Client, plan)
	err = state.Conclude(ctx, advance(ctx, state, r.wire(state, r.recorderOf(plan), nodes.Managed())))
	if _, waits := errors.AsType[planstate.Waiting](err); waits || apierrors.IsConflict(err) || err == nil && stillRecording {
		return reconcile.Result{RequeueAfter: pollInterval}, nil
	}
	return reconcile.Result{}, err
}
