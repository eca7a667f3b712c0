package jobspec

import corev1 "k8s.io/api/core/v1"

const (
	hostRoot       = "/host"
	hostRootVolume = "host-root"
)

// WithHostAccess makes a container of a HostPod privileged, and mounts the node's root at /host.
func WithHostAccess(container corev1.Container) corev1.Container {
	container.SecurityContext = &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))}
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: hostRootVolume, MountPath: hostRoot})
	return container
}

// HostPod is a pod on the node that has the node's root as a volume.
func HostPod(node string, container corev1.Container) corev1.PodSpec {
	return corev1.PodSpec{NodeName: node, Containers: []corev1.Container{container}, Volumes: []corev1.Volume{{
		Name: hostRootVolume, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}},
	}}}
}

// MountConfigMap mounts a ConfigMap in the pod's main container.
func MountConfigMap(pod *corev1.PodSpec, name, path string) {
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
