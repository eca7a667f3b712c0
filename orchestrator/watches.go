package orchestrator

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	runtimecontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/workload"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// podsByJob indexes the cached pods by the UID of their Job.
const podsByJob = "job"

// The pause before an error is retried grows between these two.
const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 30 * time.Second
)

// machinePlan stands for Rancher's Secrets. Only their metadata is ever read.
func machinePlan() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}

// cacheOptions keeps memory independent of the cluster's own workloads.
func cacheOptions() cache.Options {
	hasPlan, _ := labels.NewRequirement(workload.LabelPlan, selection.Exists, nil) // The key is a valid constant.
	ours := cache.ByObject{Label: labels.NewSelector().Add(*hasPlan)}
	return cache.Options{
		DefaultNamespaces:           map[string]cache.Config{harvester.Namespace: {}},
		DefaultTransform:            slim,
		ReaderFailOnMissingInformer: true,
		// Nothing writes to what it reads from the cache.
		DefaultUnsafeDisableDeepCopy: new(true),
		ByObject: map[client.Object]cache.ByObject{
			&batchv1.Job{}: ours, &corev1.Pod{}: ours, &appsv1.Deployment{}: ours, &corev1.Service{}: ours,
			machinePlan(): {
				Namespaces: map[string]cache.Config{harvester.FleetNamespace: {}},
				Field:      fields.OneTermEqualSelector("type", harvester.MachinePlanSecretType),
			},
		},
	}
}

// slim drops the bulk of an object that no step reads.
func slim(object any) (any, error) {
	switch object := object.(type) {
	case *batchv1.Job:
		object.Spec.Template = corev1.PodTemplateSpec{}
	case *corev1.Pod:
		object.Spec = corev1.PodSpec{NodeName: object.Spec.NodeName}
	case *corev1.Node:
		object.Status.Images = nil
	}
	return cache.TransformStripManagedFields()(object)
}

func (c *controller) watch(ctx context.Context, mgr manager.Manager) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, podsByJob, func(pod client.Object) []string {
		return []string{pod.GetLabels()[batchv1.ControllerUidLabel]}
	})
	if err != nil {
		return err
	}
	controller := builder.ControllerManagedBy(mgr).For(&upgradeplan.UpgradePlan{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: changesMoreThanWords})).WithOptions(runtimecontroller.Options{
		// One plan at a time, so that of two created together exactly one starts.
		MaxConcurrentReconciles: 1,
		SkipNameValidation:      new(true),
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, lastRetry),
	})
	for _, object := range []client.Object{
		&batchv1.Job{}, &corev1.Pod{}, &appsv1.Deployment{}, &corev1.Service{}, &discoveryv1.EndpointSlice{},
		&corev1.Node{}, machinePlan(), harvester.Images.Metadata(), harvester.Upgrades.Metadata(),
	} {
		controller = controller.Watches(object, handler.EnqueueRequestsFromMapFunc(c.plansAtWork))
	}
	return controller.Complete(c)
}

// changesMoreThanWords ignores new messages. One that differs at each attempt, as network
// errors do, would otherwise wake the controller at once and defeat every pause.
func changesMoreThanWords(update event.UpdateEvent) bool {
	wordless := func(object client.Object) *upgradeplan.UpgradePlan {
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
	return !equality.Semantic.DeepEqual(wordless(update.ObjectOld), wordless(update.ObjectNew))
}

// plansAtWork maps any change to the plan that runs, of which there is at most one.
func (c *controller) plansAtWork(ctx context.Context, _ client.Object) []reconcile.Request {
	var plans upgradeplan.List
	if err := c.cache.List(ctx, &plans); err != nil {
		// The cache is still filling; once it is full, every plan is reconciled.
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

func explainMissingKind(err error) error {
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("%w; install the upgrade-manager chart on a Harvester cluster", err)
	}
	return err
}
