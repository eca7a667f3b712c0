package inuse

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
)

// PodImages returns the images of the pods that have not ended, as the pods spell them. It is apart
// from Images because the manager may not list every pod.
func PodImages(ctx context.Context, reader client.Reader) ([]string, error) {
	pods := workloadKind{gvk: corev1.SchemeGroupVersion.WithKind("Pod"), isHistory: podHasEnded}
	found := map[string]bool{}
	err := harvester.Kind[harvester.Object]{GVK: pods.gvk}.Each(ctx, reader, func(pod *unstructured.Unstructured) error {
		names, err := pods.images(pod)
		for _, name := range names {
			found[name] = true
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("find the images that cleanup must keep: %w", err)
	}
	return slices.Sorted(maps.Keys(found)), nil
}

func podHasEnded(pod *unstructured.Unstructured) bool {
	phase, _, _ := unstructured.NestedString(pod.Object, "status", "phase") // A pod without a phase counts as running.
	return phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed)
}
