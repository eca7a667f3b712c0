//go:build cluster

package onrig

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
)

// rebootNodes stands in for the systemd unit that the payload leaves on a host. It finds the named
// pod in harvester-system, and reboots the node once that pod's container "apply" has exited with 0.
func (h *Harvester) rebootNodes(ctx context.Context) error {
	for _, node := range h.cluster.Nodes {
		request := filepath.Join(h.cluster.NodeRoot(node), "etc/reboot-after-pod")
		name, err := os.ReadFile(request)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		var pod corev1.Pod
		if err := h.api.Get(ctx, client.ObjectKey{Namespace: standin.HarvesterNamespace, Name: string(name)}, &pod); err != nil {
			return err
		}
		// The real unit waits 10 to 20 s, which is enough for the kubelet to report that the pod has ended.
		if pod.Status.Phase != corev1.PodSucceeded || !slices.ContainsFunc(pod.Spec.Containers, isApply) {
			continue
		}
		if err := errors.Join(os.Remove(request), h.cluster.Reboot(ctx, node)); err != nil {
			return err
		}
	}
	return nil
}

func isApply(container corev1.Container) bool { return container.Name == "apply" }
