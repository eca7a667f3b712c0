// Package workload builds the objects that a plan creates. It never calls the cluster.
package workload

import (
	"maps"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const (
	isotoolPath = "/usr/bin/isotool"
	managerPath = "/usr/bin/upgrade-manager"
	hostRoot    = "/host"
	// jobTTLSeconds is a week.
	jobTTLSeconds = 604800
)

// The exit codes of isotool that another attempt cannot change.
const (
	exitUsage = 2
	exitNo    = 3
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

// Labels selects the plan's objects of one component.
func (b Builder) Labels(component string) map[string]string {
	return map[string]string{LabelPlan: b.Plan.Name, LabelComponent: component}
}

func (b Builder) meta(name, component string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, Namespace: harvester.Namespace, Labels: b.Labels(component),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(b.Plan, upgradeplan.GroupVersionKind)},
	}
}

// job wraps a pod in a Job. The node is empty for a Job that may run anywhere.
func (b Builder) job(component string, jobType JobType, node string, pod corev1.PodSpec) *batchv1.Job {
	meta := b.meta(b.JobName(jobType, node), component)
	meta.Labels[LabelJobType] = string(jobType)
	if node != "" {
		meta.Labels[LabelNode] = Name(node)
	}
	pod.ServiceAccountName = "harvester"
	pod.RestartPolicy = corev1.RestartPolicyNever
	pod.Tolerations = tolerations()
	return &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{
		BackoffLimit:            &b.BackoffLimit,
		TTLSecondsAfterFinished: new(int32(jobTTLSeconds)),
		Template:                corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(meta.Labels)}, Spec: pod},
	}}
}

// JobName names the plan's Job of a type, on a node or on none.
func (b Builder) JobName(jobType JobType, node string) string {
	switch jobType {
	case Checksum, ClusterUpgrade:
		return Name(b.Plan.Name, string(jobType))
	case PreDrain, PostDrain, SingleNode, RestoreVM:
		return Name(b.Plan.Name, ComponentNodeUpgrade, string(jobType), node)
	}
	return Name(b.Plan.Name, string(jobType), node)
}

// ownJob is a Job of our own programs, which need no API access and whose "no" is final.
func (b Builder) ownJob(component string, jobType JobType, node string, pod corev1.PodSpec) *batchv1.Job {
	pod.AutomountServiceAccountToken = new(false)
	job := b.job(component, jobType, node, pod)
	job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action: batchv1.PodFailurePolicyActionFailJob,
		OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{
			Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{exitUsage, exitNo},
		},
	}}}
	return job
}

func (b Builder) ownContainer(name, program string, args ...string) corev1.Container {
	return corev1.Container{
		Name: name, Image: b.Image, ImagePullPolicy: b.PullPolicy, Command: []string{program}, Args: args,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// onHost gives a container the run of the node, whose root it sees at /host.
func onHost(container corev1.Container) corev1.Container {
	container.SecurityContext = &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))}
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "host-root", MountPath: hostRoot})
	return container
}

func hostPod(node string, containers ...corev1.Container) corev1.PodSpec {
	return corev1.PodSpec{NodeName: node, Containers: containers, Volumes: []corev1.Volume{{
		Name: "host-root", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}},
	}}}
}

func mountConfigMap(pod *corev1.PodSpec, name, path string) {
	const volume = "config"
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
	}})
	container := &pod.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: path, ReadOnly: true})
}

func tolerations() []corev1.Toleration {
	exists := func(key string, effect corev1.TaintEffect) corev1.Toleration {
		return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
	}
	all := []corev1.Toleration{
		exists(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule),
		exists("kubevirt.io/drain", corev1.TaintEffectNoSchedule),
		exists(corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute),
		exists("node-role.kubernetes.io/control-plane", corev1.TaintEffectNoExecute),
		exists("node-role.kubernetes.io/etcd", corev1.TaintEffectNoExecute),
		exists("CriticalAddonsOnly", ""),
	}
	for _, arch := range []string{"amd64", "arm64", "arm"} {
		all = append(all, corev1.Toleration{
			Key: corev1.LabelArchStable, Operator: corev1.TolerationOpEqual, Value: arch, Effect: corev1.TaintEffectNoSchedule,
		})
	}
	return all
}
