// Package inuse lists the container images that a cluster's workloads and VMs name, so that
// cleanup keeps them even when no container is running them.
package inuse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/preload/workloads"
)

// workloadKind is a kind whose objects can name images.
type workloadKind struct {
	gvk schema.GroupVersionKind
	// optional says that a cluster may lack the kind.
	optional bool
	// isHistory, if set, reports an object that will never start a pod with its images again.
	isHistory func(*unstructured.Unstructured) bool
}

// workloadKinds lists the kinds that are searched. The manager's ClusterRole must allow it to
// list each of them.
var workloadKinds = []workloadKind{
	{gvk: appsv1.SchemeGroupVersion.WithKind("Deployment")},
	{gvk: appsv1.SchemeGroupVersion.WithKind("StatefulSet")},
	{gvk: appsv1.SchemeGroupVersion.WithKind("DaemonSet")},
	{gvk: appsv1.SchemeGroupVersion.WithKind("ReplicaSet"), isHistory: belongsToDeployment},
	{gvk: batchv1.SchemeGroupVersion.WithKind("CronJob")},
	{gvk: batchv1.SchemeGroupVersion.WithKind("Job"), isHistory: jobHasEnded},
	{gvk: corev1.SchemeGroupVersion.WithKind("ReplicationController")},
	{gvk: corev1.SchemeGroupVersion.WithKind("PodTemplate")},
	{gvk: corev1.SchemeGroupVersion.WithKind("Pod"), isHistory: podIsEndedOrTemplated},
	{gvk: harvester.VMs.GVK, optional: true},
	// A running VM keeps the images that it started with, even if its template has changed since.
	{gvk: harvester.VMIs.GVK, optional: true, isHistory: vmiHasEnded},
}

// Images returns the sorted full names of the images that the workloads and VMs name, together
// with the extra names. It fails if any list cannot be read, rather than return too few.
func Images(ctx context.Context, reader client.Reader, extra ...string) ([]string, error) {
	return imagesOf(ctx, reader, workloadKinds, extra)
}

// ImagesForAnyNode is Images without the bare pods, which never move to another node.
func ImagesForAnyNode(ctx context.Context, reader client.Reader) ([]string, error) {
	kinds := slices.DeleteFunc(slices.Clone(workloadKinds), func(kind workloadKind) bool { return kind.gvk.Kind == "Pod" })
	return imagesOf(ctx, reader, kinds, nil)
}

func imagesOf(ctx context.Context, reader client.Reader, kinds []workloadKind, extra []string) ([]string, error) {
	all, err := workloadsOf(ctx, reader, kinds)
	if err != nil {
		return nil, fmt.Errorf("find the images that cleanup must keep: %w", err)
	}
	found := map[string]bool{}
	for _, workload := range append(all, workloads.Workload{Images: extra}) {
		for _, name := range workload.Images {
			// A template can hold any text, such as ${IMAGE}. No image has such a name.
			if full, err := metadata.NormalizeName(name); err == nil {
				found[full] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found)), nil
}

// Workloads returns the workloads and VMs that may still start a pod. It fails if any list cannot
// be read.
func Workloads(ctx context.Context, reader client.Reader) ([]workloads.Workload, error) {
	return workloadsOf(ctx, reader, workloadKinds)
}

func workloadsOf(ctx context.Context, reader client.Reader, kinds []workloadKind) ([]workloads.Workload, error) {
	var all []workloads.Workload
	for _, kind := range kinds {
		err := harvester.Kind[harvester.Object]{GVK: kind.gvk}.Each(ctx, reader, func(object *unstructured.Unstructured) error {
			if kind.isHistory != nil && kind.isHistory(object) {
				return nil
			}
			encoded, err := object.MarshalJSON()
			if err != nil {
				return err
			}
			workload, err := workloads.ReadObject(encoded)
			all = append(all, workload)
			return err
		})
		if err != nil && (!kind.optional || !errors.Is(err, harvester.ErrNotInstalled)) {
			return nil, err
		}
	}
	return all, nil
}

// belongsToDeployment reports a ReplicaSet that holds either a copy of its Deployment's template,
// which is counted there, or an old template.
func belongsToDeployment(replicaSet *unstructured.Unstructured) bool {
	owner := metav1.GetControllerOf(replicaSet)
	return owner != nil && owner.Kind == "Deployment"
}

// templatedPodOwners are the controllers whose next pod comes from a template that is counted
// already. A Node owns its static pods, which the upgrade replaces.
var templatedPodOwners = []string{"ReplicaSet", "StatefulSet", "DaemonSet", "Job", "ReplicationController", "Node"}

func podIsEndedOrTemplated(pod *unstructured.Unstructured) bool {
	phase, _, _ := unstructured.NestedString(pod.Object, "status", "phase")
	owner := metav1.GetControllerOf(pod)
	return phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed) ||
		owner != nil && slices.Contains(templatedPodOwners, owner.Kind)
}

func jobHasEnded(object *unstructured.Unstructured) bool {
	job, err := harvester.Decode[batchv1.Job](object)
	// A Job that cannot be decoded counts as running, so that its images are kept.
	return err == nil && slices.ContainsFunc(job.Status.Conditions, func(condition batchv1.JobCondition) bool {
		return condition.Status == "True" && (condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed)
	})
}

func vmiHasEnded(object *unstructured.Unstructured) bool {
	vmi, err := harvester.Decode[harvester.VMI](object)
	return err == nil && (vmi.Status.Phase == "Succeeded" || vmi.Status.Phase == "Failed")
}
