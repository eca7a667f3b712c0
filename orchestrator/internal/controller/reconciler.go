// Package controller reconciles UpgradePlans. It holds the table of phases, gives each
// phase's work what it needs, and sets up the watches, the cache and the metrics.
package controller

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// pollInterval is how often a waiting plan is looked at again. No watch reports a deadline
// that passes, a new progress line or a repo that starts to answer.
const pollInterval = 2 * time.Second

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

	// These two are all that is kept between reconciles, and a restart may lose them.
	progress     jobs.Progress
	hooksChecked time.Time
}

// Reconcile advances the plan by at most one phase. It reads the plan from the API server,
// because acting on a stale phase would recreate what a later phase has removed.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	plan := &upgradeplan.UpgradePlan{}
	if err := r.Client.Get(ctx, request.NamespacedName, plan); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	nodes, err := harvester.ListNodes(ctx, r.cache)
	if err != nil {
		return reconcile.Result{}, err
	}
	state := planstate.New(r.Client, plan)
	err = state.Conclude(ctx, advance(ctx, state, r.wire(state, nodes.Managed())))
	if _, waits := errors.AsType[planstate.Waiting](err); waits || apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: pollInterval}, nil
	}
	return reconcile.Result{}, err
}
