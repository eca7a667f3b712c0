//go:build cluster

package onrig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RebootRule names the container after whose end a payload's unit reboots the node.
type RebootRule struct{ Namespace, Container string }

var (
	// ISORule is that of the ISO's scripts from v1.5.1 to v1.9.0-rc6.
	ISORule = RebootRule{"harvester-system", "apply"}
	// ToolkitRule fits the Jobs of the toolkit at 0ce88004. The script that goes with them is not public.
	ToolkitRule = RebootRule{"harvester-system", "apply"}
	// EarlyToolkitRule is that of the toolkit's script at 0e8e98ed.
	EarlyToolkitRule = RebootRule{"cattle-system", "post-drain"}
)

const lookups = "crictl pods --name %s --namespace %s ; crictl ps --name %s -a"

// Lookups returns the commands with which the unit finds the container. The payload leaves them on the host.
func (r RebootRule) Lookups(pod string) string {
	return fmt.Sprintf(lookups, pod, r.Namespace, r.Container)
}

// rebootNodes stands in for the systemd unit that the payload leaves on a host. It reboots the node
// once the container that the unit looks for has exited with 0, and never if there is no such container.
func (h *Harvester) rebootNodes(ctx context.Context) error {
	for _, node := range h.cluster.Nodes {
		unit := filepath.Join(h.cluster.NodeRoot(node), "etc/reboot-unit")
		text, err := os.ReadFile(unit)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		var key client.ObjectKey
		var name string
		if _, err := fmt.Sscanf(string(text), lookups, &key.Name, &key.Namespace, &name); err != nil {
			return err
		}
		var pod corev1.Pod
		if err := h.api.Get(ctx, key, &pod); err != nil {
			return err
		}
		// The real unit waits 10 to 20 s, which is enough for the kubelet to report that the pod has ended.
		if pod.Status.Phase != corev1.PodSucceeded || !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == name }) {
			continue
		}
		if err := errors.Join(os.Remove(unit), h.cluster.Reboot(ctx, node)); err != nil {
			return err
		}
	}
	return nil
}
