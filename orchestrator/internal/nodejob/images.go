package nodejob

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxImages bounds how many images are tried on a node whose status is out of date.
const maxImages = 3

// platformPrefixes begin the names that a cluster's tenants cannot publish under. A privileged pod
// must not borrow a tenant's image, because the host's loader obeys an image's /etc/ld.so.preload.
var platformPrefixes = []string{"docker.io/rancher/", "registry.k8s.io/", "localhost/"}

// runningImages returns, by node, the images of the running containers of kube-system.
func runningImages(ctx context.Context, reader client.Reader) (map[string][]string, error) {
	var pods corev1.PodList
	if err := reader.List(ctx, &pods, client.InNamespace(metav1.NamespaceSystem)); err != nil {
		return nil, fmt.Errorf("list the pods of %s, to find an image on each node: %w", metav1.NamespaceSystem, err)
	}
	images := map[string][]string{}
	for _, pod := range pods.Items {
		for _, container := range pod.Status.ContainerStatuses {
			if container.State.Running != nil {
				images[pod.Spec.NodeName] = append(images[pod.Spec.NodeName], container.Image)
			}
		}
	}
	return images, nil
}

// imagesToBorrow returns images that the node has, the best first.
//
// Running images come first. They are unpacked already, and the node's status may not show them,
// since it lists only the 50 largest images. Borrowing one also cannot keep a cleanup from removing
// it. The same holds for the pause image, which every pod uses.
func imagesToBorrow(node *corev1.Node, running []string) []string {
	listed := slices.SortedStableFunc(slices.Values(node.Status.Images), func(a, b corev1.ContainerImage) int {
		return cmp.Compare(a.SizeBytes, b.SizeBytes)
	})
	var pause, others []string
	for _, image := range listed {
		switch i := slices.IndexFunc(image.Names, isPlatformImage); {
		case i < 0:
		case strings.Contains(image.Names[i], "pause"):
			pause = append(pause, image.Names[i])
		default:
			others = append(others, image.Names[i])
		}
	}
	var images []string
	for _, image := range slices.Concat(running, pause, others) {
		if len(images) < maxImages && !slices.Contains(images, image) {
			images = append(images, image)
		}
	}
	return images
}

func isPlatformImage(name string) bool {
	return slices.ContainsFunc(platformPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
