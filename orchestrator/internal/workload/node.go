package workload

import (
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// The files in the plan's cleanup ConfigMap.
const (
	// CleanupPlanKey holds the repo's answer to /api/v1/cleanup.
	CleanupPlanKey = "cleanup.json"
	// CleanupKeepKey lists the images that workloads and VMs name.
	CleanupKeepKey = "keep.txt"
	cleanupDir     = "/etc/cleanup"
)

// Room is what a node's disk must allow for.
type Room struct {
	// Threshold is the disk use, in percent, that preload must stay under.
	Threshold int
	// Reserve is the number of bytes to leave for the repo's cache.
	Reserve int64
}

// nodeVerb runs a verb of isotool against the node's containerd. It reports an api.NodeReport.
func (b Builder) nodeVerb(name string, args ...string) corev1.Container {
	args = append(args, "--host-root", hostRoot, "--report", corev1.TerminationMessagePathDefault)
	return onHost(b.ownContainer(name, isotoolPath, args...))
}

func (b Builder) multusChore(action string) corev1.Container {
	return onHost(b.ownContainer("multus", managerPath, "multus-skip", action, "--host-root", hostRoot))
}

// DiskCheckJob asks whether the release fits on the node, and writes nothing.
func (b Builder) DiskCheckJob(node string, room Room) *batchv1.Job {
	return b.ownJob(ComponentImagePreload, DiskCheck, node, hostPod(node, b.nodeVerb("disk-check",
		"preload", "--repo", b.RepoURL(), "--dry-run",
		"--threshold", strconv.Itoa(room.Threshold), "--reserve", strconv.FormatInt(room.Reserve, 10))))
}

// PreloadJob loads and pins the release's images.
func (b Builder) PreloadJob(node string, threshold int) *batchv1.Job {
	return b.ownJob(ComponentImagePreload, Preload, node, hostPod(node, b.nodeVerb("preload",
		"preload", "--repo", b.RepoURL(), "--pin", "--threshold", strconv.Itoa(threshold))))
}

// AuditJob proves that the node can run the payload image and ours by running both, and
// pins them. After a preload it also checks that every image of the release is there.
func (b Builder) AuditJob(node string, preloaded bool) *batchv1.Job {
	steps := []corev1.Container{
		b.payloadContainer("payload", "sh", "-c", "true"),
		b.nodeVerb("pin", "preload", "--pin-image", b.PayloadImage, "--pin-image", b.Image),
	}
	if preloaded {
		steps = append(steps, b.nodeVerb("audit", "audit", "--repo", b.RepoURL()))
	}
	last := len(steps) - 1
	pod := hostPod(node, steps[last])
	pod.InitContainers = steps[:last]
	return b.ownJob(ComponentImagePreload, Audit, node, pod)
}

// SkipMultusJob keeps RKE2 from redeploying Multus while the nodes restart.
func (b Builder) SkipMultusJob(node string) *batchv1.Job {
	return b.ownJob(ComponentNodeUpgrade, SkipMultus, node, hostPod(node, b.multusChore("create")))
}

// CleanupConfigMap holds what cleanup needs, so that it can do without the repo and DNS.
func (b Builder) CleanupConfigMap(plan string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: b.meta(Name(b.Plan.Name, "cleanup"), ComponentImageCleanup), Data: map[string]string{CleanupPlanKey: plan}}
}

// CleanupJob removes the previous release's images. The pins stay until teardown.
func (b Builder) CleanupJob(node string) *batchv1.Job {
	pod := hostPod(node, b.nodeVerb("cleanup", "cleanup", "--yes", "--keep-pins",
		"--plan", cleanupDir+"/"+CleanupPlanKey, "--keep-file", cleanupDir+"/"+CleanupKeepKey))
	mountConfigMap(&pod, b.CleanupConfigMap("").Name, cleanupDir)
	return b.ownJob(ComponentImageCleanup, Cleanup, node, pod)
}

// Leftovers says what a plan has put on the nodes, besides its pins.
type Leftovers struct {
	StagedArchives bool
	MultusSkipFile bool
}

// TeardownJob releases the plan's pins on the node and removes its leftovers.
func (b Builder) TeardownJob(node string, leftovers Leftovers) *batchv1.Job {
	args := []string{"preload", "--unpin"}
	if leftovers.StagedArchives {
		args = append(args, "--unstage")
	}
	pod := hostPod(node, b.nodeVerb("unpin", args...))
	if leftovers.MultusSkipFile {
		pod.InitContainers = []corev1.Container{b.multusChore("remove")}
	}
	return b.ownJob(ComponentTeardown, Teardown, node, pod)
}
