// Package inuse finds the container images that the cluster may still want to start,
// though no container runs them now.
package inuse

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/metadata"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
)

const pageSize = 100

// Images returns the sorted full names of the images in every current workload template
// and every VM, together with the further names given.
func Images(ctx context.Context, reader client.Reader, names ...string) ([]string, error) {
	for _, empty := range []client.ObjectList{
		&appsv1.DeploymentList{}, &appsv1.StatefulSetList{}, &appsv1.DaemonSetList{}, &appsv1.ReplicaSetList{},
		&batchv1.CronJobList{}, &batchv1.JobList{},
	} {
		err := eachItem(ctx, reader, empty, func(workload runtime.Object) {
			pod := currentTemplate(workload)
			for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
				names = append(names, container.Image)
			}
		})
		if err != nil {
			return nil, fmt.Errorf("list the workloads whose images to keep: %w", err)
		}
	}
	vms, err := harvester.VMs.List(ctx, reader)
	if err != nil {
		return nil, err
	}
	for _, vm := range vms {
		names = append(names, vm.Spec.Template.Spec.ContainerImages()...)
	}
	var full []string
	for _, name := range names {
		// A template can hold any text; what is no image name cannot name an image to keep.
		if normal, err := metadata.NormalizeName(name); err == nil {
			full = append(full, normal)
		}
	}
	slices.Sort(full)
	return slices.Compact(full), nil
}

// currentTemplate is empty for a Job that has ended and for a Deployment's ReplicaSet,
// which is either a copy of the Deployment's template or an old one.
func currentTemplate(workload runtime.Object) corev1.PodSpec {
	switch workload := workload.(type) {
	case *appsv1.Deployment:
		return workload.Spec.Template.Spec
	case *appsv1.StatefulSet:
		return workload.Spec.Template.Spec
	case *appsv1.DaemonSet:
		return workload.Spec.Template.Spec
	case *batchv1.CronJob:
		return workload.Spec.JobTemplate.Spec.Template.Spec
	case *appsv1.ReplicaSet:
		if owner := metav1.GetControllerOf(workload); owner == nil || owner.Kind != "Deployment" {
			return workload.Spec.Template.Spec
		}
	case *batchv1.Job:
		if !slices.ContainsFunc(workload.Status.Conditions, endsJob) {
			return workload.Spec.Template.Spec
		}
	}
	return corev1.PodSpec{}
}

func endsJob(condition batchv1.JobCondition) bool {
	return condition.Status == corev1.ConditionTrue && (condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed)
}

func eachItem(ctx context.Context, reader client.Reader, empty client.ObjectList, visit func(runtime.Object)) error {
	for next := ""; ; {
		page := empty.DeepCopyObject().(client.ObjectList)
		if err := reader.List(ctx, page, client.Limit(pageSize), client.Continue(next)); err != nil {
			return err
		}
		err := meta.EachListItem(page, func(item runtime.Object) error {
			visit(item)
			return nil
		})
		if next = page.GetContinue(); err != nil || next == "" {
			return err
		}
	}
}
