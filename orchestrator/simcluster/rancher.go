//go:build integration || bench

package simcluster

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	preDrain   = "rke.cattle.io/pre-drain"
	postDrain  = "rke.cattle.io/post-drain"
	drainError = "rke.cattle.io/drain-error"
	preHook    = "management.harvesterhci.io/pre-hook"
	postHook   = "management.harvesterhci.io/post-hook"
)

// planner is the state of the stand-in for Rancher's planner.
type planner struct {
	generation int64
	// queue holds the nodes still to restart, last name first: Rancher's order is its own.
	queue     []string
	rebooting []string
}

// plan restarts every node each time provisionGeneration rises, waiting at the hooks if
// the Cluster has any.
func (w *world) plan(ctx context.Context) error {
	if err := w.reboot(ctx); err != nil {
		return err
	}
	cluster := &unstructured.Unstructured{}
	cluster.SetAPIVersion("provisioning.cattle.io/v1")
	cluster.SetKind("Cluster")
	if err := w.cache.Get(ctx, client.ObjectKey{Namespace: "fleet-local", Name: "local"}, cluster); err != nil {
		return client.IgnoreNotFound(err)
	}
	if generation, _, _ := unstructured.NestedInt64(cluster.Object, "spec", "rkeConfig", "provisionGeneration"); generation > w.rancher.generation {
		nodes := slices.Clone(w.Nodes)
		slices.Reverse(nodes)
		w.rancher.generation, w.rancher.queue = generation, append(w.rancher.queue, nodes...)
	}
	if len(w.rancher.queue) == 0 {
		return nil
	}
	options, hooked, _ := unstructured.NestedMap(cluster.Object, "spec", "rkeConfig", "upgradeStrategy", "workerDrainOptions")
	if !hooked {
		w.observe(func(o *Observed) { o.Undrained = append(o.Undrained, w.rancher.queue...) })
		w.rancher.queue = nil
		return nil
	}
	request, err := json.Marshal(options)
	if err != nil {
		return err
	}
	return w.drain(ctx, w.rancher.queue[0], string(request))
}

func (w *world) drain(ctx context.Context, node, request string) error {
	secret := &corev1.Secret{}
	if err := w.cache.Get(ctx, client.ObjectKey{Namespace: "fleet-local", Name: "plan-" + node}, secret); err != nil {
		return err
	}
	secret = secret.DeepCopy()
	script, marks := w.currentScript(), secret.Annotations
	switch {
	case marks[preDrain] == "":
		secret.Annotations = map[string]string{preDrain: request}
	case marks[preHook] != request || script.DrainError != "" && marks[drainError] != "":
		return nil
	case script.DrainError != "":
		marks[drainError] = script.DrainError
	case marks[postDrain] == "":
		marks[postDrain] = request
		delete(marks, drainError)
	case marks[postHook] != request || script.HoldLastUncordon && len(w.rancher.queue) == 1:
		return nil
	default:
		secret.Annotations = nil
	}
	if err := w.Client.Update(ctx, secret); err != nil {
		// A conflict means that the cache is behind this stand-in's own last write.
		if apierrors.IsConflict(err) {
			return nil
		}
		return err
	}
	if len(secret.Annotations) == 0 {
		w.observe(func(o *Observed) { o.Drained = append(o.Drained, node) })
		w.rancher.queue = w.rancher.queue[1:]
	}
	return w.wrote(nil)
}
