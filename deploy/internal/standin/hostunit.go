//go:build cluster

package standin

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// rebootNodes plays the unit that the payload leaves on a host: it looks for the named pod in
// harvester-system, and reboots the node once that pod's container "apply" has exited with 0.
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
		if err := h.api.Get(ctx, client.ObjectKey{Namespace: harvesterNamespace, Name: string(name)}, &pod); err != nil {
			return err
		}
		// The real unit takes 10 to 20 s, in which kubelet reports the end of the pod as well.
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
