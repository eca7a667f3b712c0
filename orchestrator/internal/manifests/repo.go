package manifests

import (
	"cmp"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

const (
	repoPort = 8080
	cacheDir = "/cache"
	// cacheHeadroom is added to the ISO's size to get the cache's size limit, above which
	// the pod is evicted. The cache is usually a third of the ISO, but it can be almost as
	// large as the ISO when every layer is small.
	cacheHeadroom = 2 << 30
	// assumedISOSize is used when Harvester has not reported a size.
	assumedISOSize      = 8 << 30
	probeTimeoutSeconds = 5
)

// Repo describes the plan's repo.
type Repo struct {
	Source Source
	// Validator is the ETag or date of the bytes that were hashed, for a streamed ISO.
	Validator string
	ISOSize   int64
	Replicas  int32
}

// RepoName names the Deployment and the Service. Each payload's scripts expect a fixed name.
func (b Builder) RepoName() string {
	if b.Payload == upgradeplan.PayloadISO {
		return kube.Name("upgrade-repo", b.Plan.Name)
	}
	return kube.Name(b.Plan.Name, "repo")
}

// RepoURL is the repo's address inside the cluster.
func (b Builder) RepoURL() string {
	return "http://" + b.RepoName() + "." + harvester.Namespace + ".svc"
}

// RepoDeployment serves the ISO. It neither hashes nor indexes at start, so that a pod
// which a drain has moved is ready at once.
func (b Builder) RepoDeployment(repo Repo) *appsv1.Deployment {
	flags := []string{"--listen", ":" + strconv.Itoa(repoPort), "--cache-dir", cacheDir, "--index", "lazy"}
	if repo.Source.Claim == "" {
		flags = append(flags, "--if-match", repo.Validator)
	}
	pod := b.isoPod(repo.Source, "serve", flags...)
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "cache", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{
		SizeLimit: resource.NewQuantity(cmp.Or(repo.ISOSize, assumedISOSize)+cacheHeadroom, resource.BinarySI),
	}}})
	selector := &metav1.LabelSelector{MatchLabels: b.Labels(ComponentRepo)}
	pod.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
			Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{LabelSelector: selector, TopologyKey: corev1.LabelHostname},
		}},
	}}
	container := &pod.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "cache", MountPath: cacheDir})
	container.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: repoPort}}
	container.ReadinessProbe = probe("/readyz", 2, 3)
	// The probe allows two minutes for Longhorn's NFS server to move. A restart would not help then.
	container.LivenessProbe = probe("/healthz", 10, 12)

	return &appsv1.Deployment{ObjectMeta: b.meta(b.RepoName(), ComponentRepo), Spec: appsv1.DeploymentSpec{
		Replicas: &repo.Replicas,
		Selector: selector,
		// The scripts wait for the Available condition. With this strategy, one ready pod satisfies it.
		Strategy: appsv1.DeploymentStrategy{
			Type:          appsv1.RollingUpdateDeploymentStrategyType,
			RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(1))},
		},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: b.Labels(ComponentRepo)}, Spec: pod},
	}}
}

// RepoService puts the repo on port 80, where the scripts expect it.
func (b Builder) RepoService() *corev1.Service {
	return &corev1.Service{ObjectMeta: b.meta(b.RepoName(), ComponentRepo), Spec: corev1.ServiceSpec{
		Selector: b.Labels(ComponentRepo),
		Ports:    []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(repoPort)}},
	}}
}

func probe(path string, periodSeconds, failures int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(repoPort)}},
		PeriodSeconds: periodSeconds, FailureThreshold: failures, TimeoutSeconds: probeTimeoutSeconds,
	}
}
