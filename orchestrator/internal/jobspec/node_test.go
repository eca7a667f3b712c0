package jobspec

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestNodeJobs(t *testing.T) {
	build := Builder{Image: "ours", RepoURL: "http://mirror", Meta: func(jobType Type, node string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: string(jobType) + "-" + node}
	}}
	const onNode = " --host-root /host --report /dev/termination-log"
	probe := corev1.Container{Image: "payload", Args: []string{"probe"}}
	for _, c := range []struct {
		job      *batchv1.Job
		name     string
		commands []string
	}{
		{build.DiskCheckJob("n", DiskLimits{Threshold: 85, Reserve: 9}), "disk-check-n", []string{"preload --repo http://mirror --dry-run --threshold 85 --reserve 9" + onNode}},
		{build.PreloadJob("n", 70), "image-preload-n", []string{"preload --repo http://mirror --pin --threshold 70" + onNode}},
		{build.AuditJob("n", AuditScope{Release: true}), "image-audit-n", []string{"audit --repo http://mirror" + onNode}},
		{build.AuditJob("n", AuditScope{Probes: []corev1.Container{probe}}), "image-audit-n", []string{"probe", "preload --pin-image payload --pin-image ours" + onNode}},
		{build.SkipMultusJob("n"), "skip-multus-n", []string{"multus-skip create --host-root /host"}},
		{build.CleanupJob("n", "list"), "image-cleanup-n", []string{"cleanup --yes --keep-pins --plan /etc/cleanup/cleanup.json --workload-images /etc/cleanup/keep.txt" + onNode}},
		{build.TeardownJob("n", Leftovers{}), "teardown-n", []string{"preload --unpin" + onNode}},
		{build.TeardownJob("n", Leftovers{StagedArchives: true, MultusSkipFile: true}), "teardown-n", []string{"multus-skip remove --host-root /host", "preload --unpin --unstage" + onNode}},
	} {
		pod := c.job.Spec.Template.Spec
		var commands []string
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			commands = append(commands, strings.Join(container.Args, " "))
		}
		assert.Equal(t, c.commands, commands)
		assert.Equal(t, []string{c.name, "n"}, []string{c.job.Name, pod.NodeName})
		assert.False(t, *pod.AutomountServiceAccountToken, c.name)
		assert.Equal(t, []int32{2, 3}, c.job.Spec.PodFailurePolicy.Rules[0].OnExitCodes.Values, c.name)
	}
}
