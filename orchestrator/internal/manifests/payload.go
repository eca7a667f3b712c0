package manifests

import (
	"cmp"
	_ "embed"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobspec"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// AnnotationPlanUID ties the inert Upgrade to its plan, in place of an owner reference.
const AnnotationPlanUID = upgradeplan.Prefix + "upgrade-plan-uid"

// applyContainer must keep this name. A systemd unit on the host looks the container up by
// it, and reboots the node once the container has exited with code 0.
const applyContainer = "apply"

//go:embed rebootcheck.sh
var rebootCheck string

// profile is what differs between the two payload images.
type profile struct {
	repository   string
	nameVariable string
	helper       string
}

var profiles = map[upgradeplan.Payload]profile{
	upgradeplan.PayloadToolkit: {"rancher/harvester-upgrade-toolkit", "HARVESTER_UPGRADEPLAN_NAME", "upgrade-toolkit"},
	upgradeplan.PayloadISO:     {"rancher/harvester-upgrade", "HARVESTER_UPGRADE_NAME", "upgrade-helper"},
}

// ChoosePayloadImage names the payload image for a release.
func (b Builder) ChoosePayloadImage(release string) string {
	repository := profiles[b.Payload].repository
	if b.Payload == upgradeplan.PayloadToolkit {
		repository = cmp.Or(b.Plan.Annotations[upgradeplan.AnnotationToolkitImage], repository)
	}
	return repository + ":" + cmp.Or(b.Plan.Spec.PayloadTag(), release)
}

func (b Builder) payloadContainer(name, program string, args ...string) corev1.Container {
	return corev1.Container{
		Name: name, Image: b.PayloadImage, ImagePullPolicy: corev1.PullIfNotPresent, Command: []string{program}, Args: args,
		Env:                      []corev1.EnvVar{{Name: profiles[b.Payload].nameVariable, Value: b.Plan.Name}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// AuditJob proves that the node can run the payload image and ours by running both, and pins
// them. It checks that the payload would reboot the node, and after a preload also that the node
// has every image of the release.
func (b Builder) AuditJob(node string, preloaded bool) *batchv1.Job {
	probe := b.payloadContainer("payload", "sh", "-c", rebootCheck, "reboot-check", harvester.Namespace, applyContainer, upgradeplan.AnnotationSkipRebootCheck)
	if b.Plan.Marked(upgradeplan.AnnotationSkipRebootCheck) {
		probe.Args = []string{"-c", "true"}
	}
	return b.Jobs().AuditJob(node, jobspec.AuditScope{Probes: []corev1.Container{probe}, Release: preloaded})
}

// ClusterUpgradeJob upgrades Rancher, Harvester and their charts.
func (b Builder) ClusterUpgradeJob() *batchv1.Job {
	container := b.payloadContainer(applyContainer, "upgrade_manifests.sh")
	container.SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(0))}
	return b.Jobs().Job(ClusterUpgrade, "", corev1.PodSpec{Containers: []corev1.Container{container}})
}

// NodeUpgradeJob runs PreDrain, PostDrain or SingleNode. It never uses the ISO image's
// do_upgrade_node.sh, which retries for ever and so would hide a failure.
func (b Builder) NodeUpgradeJob(jobType jobspec.Type, node string) *batchv1.Job {
	container := jobspec.WithHostAccess(b.payloadContainer(applyContainer, "upgrade_node.sh", string(jobType)))
	container.Env = append(container.Env,
		corev1.EnvVar{Name: "HARVESTER_UPGRADE_NODE_NAME", Value: node},
		corev1.EnvVar{Name: "HARVESTER_UPGRADE_POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}})
	pod := jobspec.HostPod(node, container)
	pod.HostPID = true
	if b.Payload == upgradeplan.PayloadISO {
		pod.NodeName, pod.Affinity = "", onlyOn(node)
		pod.HostIPC, pod.HostNetwork, pod.DNSPolicy = true, true, corev1.DNSClusterFirstWithHostNet
		container.SecurityContext.Capabilities = &corev1.Capabilities{Add: []corev1.Capability{"CAP_SYS_BOOT"}}
	}
	return b.Jobs().Job(jobType, node, pod)
}

// RestoreVMJob starts the VMs that were stopped on the node.
func (b Builder) RestoreVMJob(node string) *batchv1.Job {
	container := b.payloadContainer(applyContainer, profiles[b.Payload].helper, "restore-vm", "--node", node, "--upgrade", b.Plan.Name)
	return b.Jobs().Job(RestoreVM, node, corev1.PodSpec{NodeName: node, Containers: []corev1.Container{container}})
}

// InertUpgrade is the Upgrade that tells Harvester that an upgrade is running. Its labels and conditions make
// Harvester's own controller ignore it. It has no owner reference, because the garbage
// collector must never delete it: Harvester removes the drain hooks when an Upgrade goes.
func (b Builder) InertUpgrade(name string) *harvester.Upgrade {
	upgrade := &harvester.Upgrade{}
	upgrade.Name = name
	upgrade.Labels = b.Labels(ComponentClusterUpgrade)
	upgrade.Labels[harvester.LabelUpgradeState] = harvester.UpgradeRunning
	upgrade.Annotations = map[string]string{
		"harvesterhci.io/skipWebhook": "true", "harvesterhci.io/skip-version-check": "true", AnnotationPlanUID: string(b.Plan.UID),
	}
	upgrade.Spec.Image = "managed-by-upgradeplan"
	upgrade.Status.PreviousVersion = b.Plan.Status.PreviousVersion
	upgrade.Status.Conditions = harvester.Conditions{{Type: "Completed", Status: "Unknown"}, {Type: "ImageReady", Status: "True"}}
	return upgrade
}

func onlyOn(node string) *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{{
			Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node},
		}}}},
	}}}
}
