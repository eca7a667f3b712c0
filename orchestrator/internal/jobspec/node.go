package jobspec

import (
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// The types of the node Jobs that this package builds.
const (
	DiskCheck    Type = "disk-check"
	Preload      Type = "image-preload"
	Audit        Type = "image-audit"
	SkipMultus   Type = "skip-multus"
	UnskipMultus Type = "unskip-multus"
	Cleanup      Type = "image-cleanup"
	Teardown     Type = "teardown"
)

// The keys of the ConfigMap that CleanupJob reads.
const (
	// CleanupPlanKey holds the repo's answer to /api/v1/cleanup.
	CleanupPlanKey = "cleanup.json"
	// CleanupKeepKey lists the images that workloads and VMs name.
	CleanupKeepKey = "keep.txt"
)

const cleanupDir = "/etc/cleanup"

// nodeVerb runs a verb of isotool against the node's containerd. The container leaves an
// api.NodeReport as its termination message.
func (b Builder) nodeVerb(name string, args ...string) corev1.Container {
	args = append(args, "--host-root", hostRoot, "--report", corev1.TerminationMessagePathDefault)
	return WithHostAccess(b.Isotool(name, args...))
}

func (b Builder) multusSkipFile(action string) corev1.Container {
	return WithHostAccess(b.container("multus", managerPath, "multus-skip", action, "--host-root", hostRoot))
}

// sequenceJob runs the containers on the node one after another.
func (b Builder) sequenceJob(jobType Type, node string, containers ...corev1.Container) *batchv1.Job {
	last := len(containers) - 1
	pod := HostPod(node, containers[last])
	pod.InitContainers = containers[:last]
	return b.ToolJob(jobType, node, pod)
}

// DiskLimits says how much of a node's disk a preload may use.
type DiskLimits struct {
	// Threshold is the disk use, in percent, that preload must stay under.
	Threshold int
	// Reserve is the number of bytes to leave for the repo's cache.
	Reserve int64
}

// DiskCheckJob checks that the release fits on the node, and writes nothing.
func (b Builder) DiskCheckJob(node string, limits DiskLimits) *batchv1.Job {
	return b.sequenceJob(DiskCheck, node, b.nodeVerb("disk-check", "preload", "--repo", b.RepoURL, "--dry-run",
		"--threshold", strconv.Itoa(limits.Threshold), "--reserve", strconv.FormatInt(limits.Reserve, 10)))
}

// PreloadJob loads and pins the release's images.
func (b Builder) PreloadJob(node string, threshold int) *batchv1.Job {
	return b.sequenceJob(Preload, node, b.nodeVerb("preload", "preload", "--repo", b.RepoURL, "--pin", "--threshold", strconv.Itoa(threshold)))
}

// AuditScope says what an AuditJob checks.
type AuditScope struct {
	// Probes run first, to prove that the node can start their images. Those images and
	// Builder.Image are then pinned. With no probe, the Job pins nothing.
	Probes []corev1.Container
	// Release checks that the node has every image of the release.
	Release bool
}

// AuditJob checks that the node has the images that it needs. The scope must not be empty.
func (b Builder) AuditJob(node string, scope AuditScope) *batchv1.Job {
	containers := slices.Clone(scope.Probes)
	if len(scope.Probes) > 0 {
		args := []string{"preload"}
		for _, probe := range scope.Probes {
			args = append(args, "--pin-image", probe.Image)
		}
		containers = append(containers, b.nodeVerb("pin", append(args, "--pin-image", b.Image)...))
	}
	if scope.Release {
		containers = append(containers, b.nodeVerb("audit", "audit", "--repo", b.RepoURL))
	}
	return b.sequenceJob(Audit, node, containers...)
}

// SkipMultusJob keeps RKE2 from redeploying Multus while the nodes restart.
func (b Builder) SkipMultusJob(node string) *batchv1.Job {
	return b.sequenceJob(SkipMultus, node, b.multusSkipFile("create"))
}

// UnskipMultusJob lets RKE2 deploy the new Multus.
func (b Builder) UnskipMultusJob(node string) *batchv1.Job {
	return b.sequenceJob(UnskipMultus, node, b.multusSkipFile("remove"))
}

// CleanupJob removes the previous release's images, as the named ConfigMap lists them. It
// leaves the pins to TeardownJob.
func (b Builder) CleanupJob(node, configMap string) *batchv1.Job {
	pod := HostPod(node, b.nodeVerb("cleanup", "cleanup", "--yes", "--keep-pins",
		"--plan", cleanupDir+"/"+CleanupPlanKey, "--workload-images", cleanupDir+"/"+CleanupKeepKey))
	MountConfigMap(&pod, configMap, cleanupDir)
	return b.ToolJob(Cleanup, node, pod)
}

// Leftovers says which files a TeardownJob removes.
type Leftovers struct {
	StagedArchives bool
	MultusSkipFile bool
}

// TeardownJob releases our pins on the node and removes the leftovers.
func (b Builder) TeardownJob(node string, leftovers Leftovers) *batchv1.Job {
	var containers []corev1.Container
	if leftovers.MultusSkipFile {
		containers = append(containers, b.multusSkipFile("remove"))
	}
	args := []string{"preload", "--unpin"}
	if leftovers.StagedArchives {
		args = append(args, "--unstage")
	}
	return b.sequenceJob(Teardown, node, append(containers, b.nodeVerb("unpin", args...))...)
}
