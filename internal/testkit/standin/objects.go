//go:build integration || bench || cluster

// Package standin stands in for the controllers of Harvester, Rancher, Fleet and KubeVirt. Both
// simcluster and the cluster suite use it. It follows upstream's source and shares no code or
// constant with the manager, so that a mistake there is not repeated here.
package standin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The namespaces of Harvester's and Rancher's objects.
const (
	HarvesterNamespace = "harvester-system"
	FleetNamespace     = "fleet-local"
)

const (
	harvesterAPI = "harvesterhci.io/v1beta1"
	chartAPI     = "management.cattle.io/v3"
)

// Object returns an empty object of a kind that has no Go type here.
func Object(apiVersion, kind, namespace, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// list returns the objects of a kind, in all namespaces, that match a label selector.
func list(ctx context.Context, reader client.Reader, apiVersion, kind, selector string) ([]unstructured.Unstructured, error) {
	objects := &unstructured.UnstructuredList{}
	objects.SetAPIVersion(apiVersion)
	objects.SetKind(kind + "List")
	err := reader.List(ctx, objects, &client.ListOptions{Raw: &metav1.ListOptions{LabelSelector: selector}})
	return objects.Items, err
}

// Text returns the string at a path of an object, or "" if there is none.
func Text(object *unstructured.Unstructured, path ...string) string {
	text, _, _ := unstructured.NestedString(object.Object, path...)
	return text
}

// MergePatch wraps the text of a JSON merge patch.
func MergePatch(patch string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(patch))
}

// Parse returns the objects of a YAML manifest.
func Parse(manifest string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	for {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if object.Object != nil {
			objects = append(objects, object)
		}
	}
}

// Apply creates an object, or merges it into the one that exists. It also writes the status.
func Apply(ctx context.Context, api client.Client, object *unstructured.Unstructured) error {
	encoded, err := json.Marshal(object)
	if err != nil {
		return err
	}
	patch := MergePatch(string(encoded))
	if err = api.Patch(ctx, object.DeepCopy(), patch); apierrors.IsNotFound(err) {
		err = api.Create(ctx, object.DeepCopy())
	}
	if err != nil || object.Object["status"] == nil {
		return err
	}
	// A kind with no status subresource answers 404 here, and has stored the status already.
	return client.IgnoreNotFound(api.Status().Patch(ctx, object.DeepCopy(), patch))
}
