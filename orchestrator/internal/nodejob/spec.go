package nodejob

import (
	_ "embed"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobspec"
)

var (
	//go:embed enter.sh
	enterScript string
	//go:embed bootstrap.sh
	bootstrapScript string
)

// Paths in a Job's container, which the scripts know too.
const (
	loaderPath = "/bootstrap/loader"
	shellPath  = "/bootstrap/bash"
	programDir = "/bootstrap/program"
	secretDir  = "/bootstrap/secret"
	// podRoot leads back to the container's root from inside the host's.
	podRoot = "/proc/self/fd/3"
)

const (
	// exitBootstrap is the exit code of a pod that did not get as far as running isotool.
	exitBootstrap = 100
	// ttlSeconds is how long a finished Job stays if this process is killed before it removes it.
	ttlSeconds   = 300
	graceSeconds = 10
)

// abi says where a Linux host keeps its dynamic loader and libraries.
type abi struct{ loader, multiarch string }

var abis = map[string]abi{
	"amd64": {"/lib64/ld-linux-x86-64.so.2", "x86_64-linux-gnu"},
	"arm64": {"/lib/ld-linux-aarch64.so.1", "aarch64-linux-gnu"},
}

// libraryPath has the folders of SUSE, on which Harvester is built, and that of Debian.
func (a abi) libraryPath() string { return "/host/lib64:/host/usr/lib64:/host/usr/lib/" + a.multiarch }

// spec describes the Job of one node.
type spec struct {
	meta        metav1.ObjectMeta
	node, image string
	abi         abi
	program     program
	args        []string
	// hasSecret mounts the Secret that has the Job's name.
	hasSecret bool
}

func (s spec) job() *batchv1.Job {
	command := slices.Concat(
		[]string{loaderPath, "--library-path", s.abi.libraryPath(), shellPath, "-c", enterScript, "enter"},
		[]string{loaderPath, s.abi.libraryPath(), bootstrapScript, "bootstrap"},
		[]string{podRoot, s.program.url, s.program.digest.Encoded()}, s.args)
	for i := range command {
		// The kubelet would expand $(NAME), and reads $$ as one dollar sign.
		command[i] = strings.ReplaceAll(command[i], "$", "$$")
	}
	pod := jobspec.HostPod(s.node, jobspec.WithHostAccess(corev1.Container{
		Name: "isotool", Image: s.image, ImagePullPolicy: corev1.PullNever, Command: command, WorkingDir: "/",
	}))
	mount := func(name, path string, source corev1.VolumeSource) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		container := &pod.Containers[0]
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: source.EmptyDir == nil})
	}
	// These two have mounts of their own, so that symbolic links are followed on the host.
	mount("loader", loaderPath, hostFile(s.abi.loader))
	mount("shell", shellPath, hostFile("/bin/bash"))
	mount("program", programDir, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}})
	if s.hasSecret {
		mount("secret", secretDir, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: s.meta.Name, DefaultMode: new(int32(0o400))}})
	}
	pod.HostNetwork, pod.DNSPolicy = true, corev1.DNSDefault
	pod.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	pod.RestartPolicy, pod.TerminationGracePeriodSeconds = corev1.RestartPolicyNever, new(int64(graceSeconds))
	pod.AutomountServiceAccountToken, pod.EnableServiceLinks = new(false), new(false)

	return &batchv1.Job{ObjectMeta: s.meta, Spec: batchv1.JobSpec{
		// isotool retries by itself whatever another attempt could cure.
		BackoffLimit:            new(int32(0)),
		ActiveDeadlineSeconds:   new(int64(orphanLife.Seconds())),
		TTLSecondsAfterFinished: new(int32(ttlSeconds)),
		Template:                corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(s.meta.Labels)}, Spec: pod},
	}}
}

func hostFile(path string) corev1.VolumeSource {
	return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: new(corev1.HostPathFile)}}
}

// secretOf returns the Secret of a Job that exists. The Job owns it, so it goes when the Job does.
func secretOf(job *batchv1.Job, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{Data: data, Immutable: new(true), ObjectMeta: metav1.ObjectMeta{
		Namespace: job.Namespace, Name: job.Name, Labels: job.Labels,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: job.Name, UID: job.UID}},
	}}
}
