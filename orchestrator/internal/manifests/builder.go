// Package manifests builds the Kubernetes objects that an UpgradePlan creates, with the
// plan's names, labels and owner reference. It never calls the cluster.
package manifests

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobspec"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Builder builds the objects of one plan.
type Builder struct {
	Plan    *upgradeplan.UpgradePlan
	Payload upgradeplan.Payload
	// PayloadImage is known once the release file has been read.
	PayloadImage string
	// Image holds isotool and upgrade-manager.
	Image        string
	PullPolicy   corev1.PullPolicy
	BackoffLimit int32
}

// Jobs returns a builder of Jobs that belong to the plan.
func (b Builder) Jobs() jobspec.Builder {
	return jobspec.Builder{
		Meta: b.jobMeta, ServiceAccount: "harvester", RepoURL: b.RepoURL(),
		Image: b.Image, PullPolicy: b.PullPolicy, BackoffLimit: b.BackoffLimit,
	}
}

// CleanupConfigMap holds the cleanup list, so that cleanup needs neither the repo nor DNS.
func (b Builder) CleanupConfigMap(list string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: b.meta(b.CleanupConfigMapName(), ComponentImageCleanup), Data: map[string]string{jobspec.CleanupPlanKey: list}}
}

// CleanupConfigMapName is the name of CleanupConfigMap.
func (b Builder) CleanupConfigMapName() string { return kube.Name(b.Plan.Name, "cleanup") }

// StoppedVMsConfigMap is where the plan keeps, by node, the VMs that any attempt of a script has stopped.
func (b Builder) StoppedVMsConfigMap() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: b.meta(kube.Name(b.Plan.Name, "stopped-vms"), ComponentNodeUpgrade)}
}

// RestoreVMConfigMap is where the payload lists, by node, the VMs that its latest attempt has
// stopped. RestoreVMJob starts those. The payload normally creates it.
func (b Builder) RestoreVMConfigMap() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: b.meta(kube.Name(b.Plan.Name, "restore-vm"), ComponentNodeUpgrade)}
}

func (b Builder) meta(name, component string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, Namespace: harvester.Namespace, Labels: b.Labels(component),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(b.Plan, upgradeplan.GroupVersionKind)},
	}
}

func (b Builder) jobMeta(jobType jobspec.Type, node string) metav1.ObjectMeta {
	meta := b.meta(b.JobName(jobType, node), components[jobType])
	meta.Labels[LabelJobType] = string(jobType)
	if node != "" {
		meta.Labels[LabelNode] = kube.Name(node)
	}
	return meta
}
