package controller

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	runtimecontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/roll"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// The delay before an error is retried doubles from the first of these to the second.
const (
	minRetryDelay = 100 * time.Millisecond
	maxRetryDelay = 30 * time.Second
)

// Register adds the controller to a manager whose cache was made with CacheOptions.
func Register(ctx context.Context, mgr manager.Manager, options Options) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, jobs.PodIndex, jobs.IndexPod); err != nil {
		return err
	}
	r := &reconciler{Options: options, cache: mgr.GetCache(), recorders: map[string]planRecorder{}, progress: jobs.Progress{Logs: options.Logs}}
	controller := builder.ControllerManagedBy(mgr).
		For(&upgradeplan.UpgradePlan{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: changedApartFromMessages})).
		WithOptions(runtimecontroller.Options{
			// With one worker, exactly one of two plans that are created together starts.
			MaxConcurrentReconciles: 1,
			SkipNameValidation:      new(true),
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](minRetryDelay, maxRetryDelay),
		})
	for _, object := range []client.Object{
		&batchv1.Job{}, &corev1.Pod{}, &appsv1.Deployment{}, &corev1.Service{}, &discoveryv1.EndpointSlice{},
		&corev1.Node{}, roll.MachineSecret(), harvester.Images.Metadata(), harvester.Upgrades.Metadata(),
	} {
		controller = controller.Watches(object, handler.EnqueueRequestsFromMapFunc(r.activePlans))
	}
	return controller.Complete(r)
}

// changedApartFromMessages filters out updates that only change status messages. A network
// error is worded differently on each attempt, so saving it would otherwise trigger the
// next attempt at once, with no delay.
func changedApartFromMessages(update event.UpdateEvent) bool {
	withoutMessages := func(object client.Object) *upgradeplan.UpgradePlan {
		plan := object.(*upgradeplan.UpgradePlan).DeepCopy()
		plan.ResourceVersion = ""
		for i := range plan.Status.Conditions {
			plan.Status.Conditions[i].Message = ""
		}
		for name, node := range plan.Status.NodeUpgradeStatuses {
			plan.Status.NodeUpgradeStatuses[name] = upgradeplan.NodeStatus{State: node.State}
		}
		return plan
	}
	return !equality.Semantic.DeepEqual(withoutMessages(update.ObjectOld), withoutMessages(update.ObjectNew))
}

// activePlans maps a change of any watched object to the plan that holds the cluster, if any.
func (r *reconciler) activePlans(ctx context.Context, _ client.Object) []reconcile.Request {
	var plans upgradeplan.List
	if err := r.cache.List(ctx, &plans); err != nil {
		// The cache is still filling. Once it is full, every plan is reconciled anyway.
		return nil
	}
	var requests []reconcile.Request
	for _, plan := range plans.Items {
		if plan.Status.HoldsCluster() {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Name: plan.Name}})
		}
	}
	return requests
}
