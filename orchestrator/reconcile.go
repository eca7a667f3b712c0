package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/workload"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// pollInterval paces the waits that no watch ends: deadlines, progress, a silent repo.
const pollInterval = 2 * time.Second

type controller struct {
	config Config
	live   client.Client
	// cache may lag behind the controller's own writes, and its objects are read-only.
	cache    client.Reader
	core     typedcorev1.CoreV1Interface
	repoHTTP *http.Client
	progress progressLines
	// hooksChecked paces keepHooks, since the Cluster is not watched.
	hooksChecked time.Time
}

// pass is one look at one plan. Its steps change the status in memory; save writes it.
type pass struct {
	*controller
	plan *upgradeplan.UpgradePlan
	// stored is the plan as the API server last returned it.
	stored *upgradeplan.UpgradePlan
	ledger ledger
	// nodes are the managed nodes.
	nodes harvester.Nodes
}

// waiting is what a step returns when nothing is wrong and it is not done.
type waiting string

func (w waiting) Error() string { return "waiting for " + string(w) }

func waitFor(format string, args ...any) error { return waiting(fmt.Sprintf(format, args...)) }

// transition is the work to finish in one phase, and the phase that follows.
type transition struct {
	// work returns nil when it is done, a waiting, an *upgradeplan.Failure, or an error to retry.
	work func(*pass, context.Context) error
	next upgradeplan.Phase
}

var transitions = map[upgradeplan.Phase]transition{
	upgradeplan.Initializing:       {(*pass).initialize, upgradeplan.Initialized},
	upgradeplan.Initialized:        {(*pass).createInertUpgrade, upgradeplan.ISODownloading},
	upgradeplan.ISODownloading:     {(*pass).downloadISO, upgradeplan.ISODownloaded},
	upgradeplan.ISODownloaded:      {nil, upgradeplan.RepoCreating},
	upgradeplan.RepoCreating:       {(*pass).createRepo, upgradeplan.RepoCreated},
	upgradeplan.RepoCreated:        {nil, upgradeplan.MetadataPopulating},
	upgradeplan.MetadataPopulating: {(*pass).populateMetadata, upgradeplan.MetadataPopulated},
	upgradeplan.MetadataPopulated:  {nil, upgradeplan.ImagePreloading},
	upgradeplan.ImagePreloading:    {(*pass).preloadImages, upgradeplan.ImagePreloaded},
	upgradeplan.ImagePreloaded:     {nil, upgradeplan.ClusterUpgrading},
	upgradeplan.ClusterUpgrading:   {withRepo((*pass).upgradeCluster), upgradeplan.ClusterUpgraded},
	upgradeplan.ClusterUpgraded:    {nil, upgradeplan.NodeUpgrading},
	upgradeplan.NodeUpgrading:      {withRepo((*pass).upgradeNodes), upgradeplan.NodeUpgraded},
	upgradeplan.NodeUpgraded:       {(*pass).awaitRancher, upgradeplan.CleaningUp},
	upgradeplan.CleaningUp:         {(*pass).cleanUpImages, upgradeplan.CleanedUp},
	upgradeplan.CleanedUp:          {(*pass).tearDown, upgradeplan.Succeeded},
}

// Reconcile takes one step. It reads the plan from the API server, since acting on an
// earlier phase would recreate what a later one has removed.
func (c *controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	plan := &upgradeplan.UpgradePlan{}
	if err := c.live.Get(ctx, request.NamespacedName, plan); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	nodes, err := harvester.ListNodes(ctx, c.cache)
	if err != nil {
		return reconcile.Result{}, err
	}
	p := &pass{controller: c, plan: plan, stored: plan.DeepCopy(), ledger: readLedger(plan), nodes: nodes.Managed()}
	err = p.conclude(ctx, p.step(ctx))
	if _, waits := errors.AsType[waiting](err); waits || apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: pollInterval}, nil
	}
	return reconcile.Result{}, err
}

func (p *pass) step(ctx context.Context) error {
	status := p.plan.Status
	switch {
	case p.plan.DeletionTimestamp != nil:
		return p.finalize(ctx)
	case status.CurrentPhase == "":
		return p.begin(ctx)
	case p.plan.Annotations[upgradeplan.AnnotationResume] != "":
		return p.resume(ctx)
	case status.Halted():
		// Tearing down now would let Rancher restart the remaining nodes undrained.
		p.enter(ctx, upgradeplan.Failed)
		return p.keepHooks(ctx)
	case status.CurrentPhase.Terminal():
		return p.dropFinalizer(ctx)
	case status.HasFailed():
		return p.advance(ctx, transition{(*pass).tearDown, upgradeplan.Failed})
	}
	next, known := transitions[status.CurrentPhase]
	switch {
	case !known:
		return upgradeplan.InvalidPlan.Errorf("the phase %q is unknown; is another upgrade manager running?", status.CurrentPhase)
	case p.ledger.PlanUID == "":
		return upgradeplan.InvalidPlan.Errorf("the annotation %s is missing or damaged; create a new plan", annotationLedger)
	}
	if err := p.guardInertUpgrade(ctx); err != nil {
		return err
	}
	return p.advance(ctx, next)
}

func (p *pass) advance(ctx context.Context, t transition) error {
	if t.work != nil {
		if err := t.work(p, ctx); err != nil {
			return err
		}
	}
	p.enter(ctx, t.next)
	return nil
}

func (p *pass) build() workload.Builder {
	return workload.Builder{
		Plan: p.plan, Payload: p.ledger.Payload, PayloadImage: p.ledger.PayloadImage,
		Image: p.config.Image, PullPolicy: p.config.ImagePullPolicy, BackoffLimit: p.config.JobBackoffLimit,
	}
}

// create makes an object that an earlier pass may have made already.
func (p *pass) create(ctx context.Context, object client.Object) error {
	if err := client.IgnoreAlreadyExists(p.live.Create(ctx, object)); err != nil {
		return fmt.Errorf("create %s: %w", object.GetName(), err)
	}
	return nil
}

// cached reads one of the plan's objects from the cache, and reports whether it is there.
func (p *pass) cached(ctx context.Context, name string, into client.Object) (bool, error) {
	if err := p.cache.Get(ctx, client.ObjectKey{Namespace: harvester.Namespace, Name: name}, into); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	// An earlier plan of the same name may have left objects for the garbage collector.
	return p.owns(into), nil
}
