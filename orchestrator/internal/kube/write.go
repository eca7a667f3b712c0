// Package kube names and writes Kubernetes objects in ways that are safe to repeat after a crash.
package kube

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CreateIfMissing creates the object. It is no error if the object exists already.
func CreateIfMissing(ctx context.Context, writer client.Writer, object client.Object) error {
	if err := client.IgnoreAlreadyExists(writer.Create(ctx, object)); err != nil {
		return fmt.Errorf("create %s: %w", object.GetName(), err)
	}
	return nil
}

// Annotate sets one annotation, or removes it when the value is empty. If the target has a
// resource version, the write fails with a conflict when the object has changed since.
func Annotate(ctx context.Context, writer client.Writer, target client.Object, key, value string) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion,omitempty"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = target.GetResourceVersion()
	patch.Metadata.Annotations = map[string]*string{key: nil}
	if value != "" {
		patch.Metadata.Annotations[key] = &value
	}
	encoded, err := json.Marshal(patch)
	if err == nil {
		err = writer.Patch(ctx, target, client.RawPatch(types.MergePatchType, encoded))
	}
	if err != nil {
		return fmt.Errorf("annotate %s: %w", target.GetName(), err)
	}
	return nil
}
