//go:build cluster

package onrig

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
)

// Restarts lists every restart so far, in order.
func (h *Harvester) Restarts() []standin.Restart {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.restarts)
}

// realNodes lets the planner cordon and drain the rig's nodes.
type realNodes struct{ *Harvester }

func (realNodes) PlanSecret(node string) string { return "custom-" + node + "-machine-plan" }

func (n realNodes) Cordon(ctx context.Context, node string) error {
	return n.setUnschedulable(ctx, node, true)
}

func (n realNodes) Uncordon(ctx context.Context, node string, _ bool) (bool, error) {
	return true, n.setUnschedulable(ctx, node, false)
}

func (n realNodes) setUnschedulable(ctx context.Context, name string, unschedulable bool) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return n.api.Patch(ctx, node, standin.MergePatch(fmt.Sprintf(`{"spec":{"unschedulable":%t}}`, unschedulable)))
}

func (n realNodes) Drain(ctx context.Context, node string, options standin.DrainOptions) error {
	_, err := n.cluster.Kubectl(ctx, "drain", node,
		fmt.Sprint("--force=", options.Force),
		fmt.Sprint("--ignore-daemonsets=", options.IgnoreDaemonSets),
		fmt.Sprint("--delete-emptydir-data=", options.DeleteEmptyDirData))
	return err
}

func (n realNodes) Restarted(restart standin.Restart) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.restarts = append(n.restarts, restart)
}
