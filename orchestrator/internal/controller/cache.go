package controller

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/roll"
)

// CacheOptions configures the manager's cache. It leaves out users' workloads, so that
// memory does not grow with their number.
func CacheOptions() cache.Options {
	hasPlan, _ := labels.NewRequirement(manifests.LabelPlan, selection.Exists, nil) // The key is a valid constant.
	ours := cache.ByObject{Label: labels.NewSelector().Add(*hasPlan)}
	return cache.Options{
		DefaultNamespaces:           map[string]cache.Config{harvester.Namespace: {}},
		DefaultTransform:            dropUnusedFields,
		ReaderFailOnMissingInformer: true,
		// This is safe because no code changes an object that it has read from the cache.
		DefaultUnsafeDisableDeepCopy: new(true),
		ByObject: map[client.Object]cache.ByObject{
			&batchv1.Job{}: ours, &corev1.Pod{}: ours, &appsv1.Deployment{}: ours, &corev1.Service{}: ours,
			roll.MachineSecret(): {
				Namespaces: map[string]cache.Config{harvester.FleetNamespace: {}},
				Field:      fields.OneTermEqualSelector("type", harvester.MachinePlanSecretType),
			},
		},
	}
}

// dropUnusedFields removes the large fields that the controller never reads.
func dropUnusedFields(object any) (any, error) {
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
