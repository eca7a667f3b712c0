package manifests

import (
	"regexp"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobspec"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
)

const (
	isoDir  = "/iso"
	isoFile = isoDir + "/disk.img"
	caDir   = "/etc/iso-ca"
	caKey   = "ca.crt"
	// qemuUser owns the files that CDI writes, with mode 0660 and sometimes group 0.
	qemuUser = 107
)

var notInLabelValue = regexp.MustCompile(`[^-A-Za-z0-9_.]`)

// Source says how a pod reaches the ISO: through a volume, or else at a URL.
type Source struct {
	Claim string
	URL   string
	// CA holds further certificates to trust, as PEM.
	CA    string
	Proxy Proxy
}

// Proxy is the value of Harvester's http-proxy Setting.
type Proxy struct {
	HTTP    string `json:"httpProxy"`
	HTTPS   string `json:"httpsProxy"`
	NoProxy string `json:"noProxy"`
}

// ISOImage makes Harvester download the ISO into a volume that several pods can mount.
func (b Builder) ISOImage() *harvester.Image {
	displayName := notInLabelValue.ReplaceAllString(b.Plan.Name+"-"+b.Plan.Spec.Version, "-")
	image := &harvester.Image{Spec: harvester.ImageSpec{
		Backend: "cdi", SourceType: "download", Retry: 3, TargetStorageClassName: "longhorn-static",
		URL: b.Plan.Status.Version.URL, Checksum: b.Plan.Status.Version.Checksum,
		DisplayName: kube.Name(strings.TrimRight(displayName, "-_.")),
	}}
	image.ObjectMeta = b.meta(b.ISOImageName(), ComponentISO)
	image.Annotations = map[string]string{harvester.AnnotationUpgradeImage: "True"}
	return image
}

// ISOImageName names the VirtualMachineImage that the plan creates.
func (b Builder) ISOImageName() string { return kube.Name(b.Plan.Name, "iso") }

// CAConfigMap holds Source.CA for the pods to mount.
func (b Builder) CAConfigMap(source Source) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: b.meta(kube.Name(b.Plan.Name, "iso-ca"), ComponentISO), Data: map[string]string{caKey: source.CA}}
}

// ChecksumJob hashes the ISO and reports an api.ChecksumReport. The sum may be empty.
func (b Builder) ChecksumJob(source Source, sum string) *batchv1.Job {
	flags := []string{"--checksum-only", "--report", corev1.TerminationMessagePathDefault}
	if sum != "" {
		flags = append(flags, "--sha512", sum)
	}
	job := b.Jobs().ToolJob(Checksum, "", b.isoPod(source, "verify", flags...))
	// Without tolerations the Job avoids witness nodes, which have no Longhorn to mount the ISO.
	job.Spec.Template.Spec.Tolerations = nil
	return job
}

// isoPod runs a verb of isotool on the ISO, within the "restricted" pod security level.
func (b Builder) isoPod(source Source, verb string, flags ...string) corev1.PodSpec {
	pod := corev1.PodSpec{
		AutomountServiceAccountToken: new(false),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsUser: new(int64(qemuUser)), RunAsGroup: new(int64(qemuUser)), RunAsNonRoot: new(true),
			SupplementalGroups: []int64{0},
			SeccompProfile:     &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{b.Jobs().Isotool(verb, verb)},
	}
	container := &pod.Containers[0]
	container.SecurityContext = &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	if source.Claim != "" {
		container.Args = append(container.Args, isoFile)
		container.VolumeMounts = []corev1.VolumeMount{{Name: "iso", MountPath: isoDir, ReadOnly: true}}
		pod.Volumes = []corev1.Volume{{Name: "iso", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: source.Claim, ReadOnly: true},
		}}}
	} else {
		container.Args = append(container.Args, source.URL)
		container.Env = source.Proxy.environment()
	}
	if source.CA != "" {
		container.Args = append(container.Args, "--ca-file", caDir+"/"+caKey)
		jobspec.MountConfigMap(&pod, b.CAConfigMap(source).Name, caDir)
	}
	container.Args = append(container.Args, flags...)
	return pod
}

func (p Proxy) environment() []corev1.EnvVar {
	var set []corev1.EnvVar
	for _, variable := range []corev1.EnvVar{
		{Name: "HTTP_PROXY", Value: p.HTTP}, {Name: "HTTPS_PROXY", Value: p.HTTPS}, {Name: "NO_PROXY", Value: p.NoProxy},
	} {
		if variable.Value != "" {
			set = append(set, variable)
		}
	}
	return set
}
