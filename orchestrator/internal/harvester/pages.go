package harvester

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ReadNodes is ListNodes for a reader that is not a cache. It reads a page at a time, which a
// cache cannot do.
func ReadNodes(ctx context.Context, reader client.Reader) (Nodes, error) {
	return readPages[corev1.Node](ctx, reader, "nodes", &corev1.NodeList{})
}

// ReadPods returns the pods of all namespaces, read a page at a time. The reader must not be a cache.
func ReadPods(ctx context.Context, reader client.Reader) ([]corev1.Pod, error) {
	return readPages[corev1.Pod](ctx, reader, "pods", &corev1.PodList{})
}

// ReadMachinePlans returns the metadata of the Secrets through which Rancher drives the machines.
// Their data, which holds the cluster's tokens, never leaves the API server. The reader must not be a cache.
func ReadMachinePlans(ctx context.Context, reader client.Reader) ([]metav1.PartialObjectMetadata, error) {
	empty := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	return readPages[metav1.PartialObjectMetadata](ctx, reader, "the machines' Secrets", empty, client.InNamespace(FleetNamespace), client.HasLabels{LabelMachineName})
}

// readPages lists a built-in kind through its Go type, which travels as protobuf and so decodes
// faster than the JSON that Kind.Each reads.
func readPages[T any, P interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, plural string, empty client.ObjectList, only ...client.ListOption) ([]T, error) {
	pages := pager.ListPager{PageSize: pageSize, PageFn: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page := empty.DeepCopyObject().(client.ObjectList)
		return page, reader.List(ctx, page, append(only, client.Limit(options.Limit), client.Continue(options.Continue))...)
	}}
	var all []T
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		object := item.(P)
		object.SetManagedFields(nil)
		all = append(all, *object)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", plural, err)
	}
	return all, nil
}
