// Package harvester reads and writes the objects of Harvester, Rancher, Longhorn and
// KubeVirt. Its types hold only the fields that the orchestrator uses, so objects are
// changed by patch and never written back whole.
package harvester

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The namespaces that Harvester fixes.
const (
	Namespace      = "harvester-system"
	FleetNamespace = "fleet-local"
)

// pageSize bounds the memory that a list takes on a cluster with many VMs or volumes.
const pageSize = 250

// Kind is a kind of object, decoded as T, in the namespace where Harvester keeps it.
// The namespace is empty for kinds that are cluster-scoped or live anywhere.
type Kind[T any] struct {
	GVK       schema.GroupVersionKind
	Namespace string
}

// The kinds that the orchestrator uses.
var (
	Versions         = kind[Version]("harvesterhci.io/v1beta1", "Version", Namespace)
	Images           = kind[Image]("harvesterhci.io/v1beta1", "VirtualMachineImage", Namespace)
	Upgrades         = kind[Upgrade]("harvesterhci.io/v1beta1", "Upgrade", Namespace)
	Settings         = kind[Setting]("harvesterhci.io/v1beta1", "Setting", "")
	Addons           = kind[Addon]("harvesterhci.io/v1beta1", "Addon", "")
	Backups          = kind[Backup]("harvesterhci.io/v1beta1", "VirtualMachineBackup", "")
	BackupSchedules  = kind[BackupSchedule]("harvesterhci.io/v1beta1", "ScheduleVMBackup", "")
	SystemPlans      = kind[Object]("upgrade.cattle.io/v1", "Plan", "cattle-system")
	Clusters         = kind[Cluster]("provisioning.cattle.io/v1", "Cluster", FleetNamespace)
	Machines         = kind[Machine]("cluster.x-k8s.io/v1beta2", "Machine", FleetNamespace)
	LegacyMachines   = kind[Machine]("cluster.x-k8s.io/v1beta1", "Machine", FleetNamespace)
	ManagedCharts    = kind[ManagedChart]("management.cattle.io/v3", "ManagedChart", FleetNamespace)
	Volumes          = kind[Volume]("longhorn.io/v1beta2", "Volume", "longhorn-system")
	LonghornSettings = kind[Setting]("longhorn.io/v1beta2", "Setting", "longhorn-system")
	VMs              = kind[VM]("kubevirt.io/v1", "VirtualMachine", "")
	VMIs             = kind[VMI]("kubevirt.io/v1", "VirtualMachineInstance", "")
)

func kind[T any](apiVersion, name, namespace string) Kind[T] {
	return Kind[T]{GVK: schema.FromAPIVersionAndKind(apiVersion, name), Namespace: namespace}
}

// Object is the part that all the types share.
type Object struct {
	metav1.ObjectMeta `json:"metadata"`
}

// Key is "namespace/name".
func (o Object) Key() string { return o.Namespace + "/" + o.Name }

// In returns the kind in another namespace.
func (k Kind[T]) In(namespace string) Kind[T] { return Kind[T]{GVK: k.GVK, Namespace: namespace} }

// Named returns an empty object that stands for the one with this name.
func (k Kind[T]) Named(name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(k.GVK)
	object.SetNamespace(k.Namespace)
	object.SetName(name)
	return object
}

// Metadata returns an empty object through which to watch the kind without its content.
func (k Kind[T]) Metadata() *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(k.GVK)
	return object
}

// Find returns the named object, or nil if it or its kind does not exist.
func (k Kind[T]) Find(ctx context.Context, reader client.Reader, name string) (*T, error) {
	object := k.Named(name)
	err := reader.Get(ctx, client.ObjectKeyFromObject(object), object)
	if err != nil {
		return nil, k.unlessAbsent("read", name, err)
	}
	return k.decode(object)
}

// List returns every object of the kind, and none if the kind does not exist.
func (k Kind[T]) List(ctx context.Context, reader client.Reader) ([]T, error) {
	var all []T
	for next := ""; ; {
		page := &unstructured.UnstructuredList{}
		page.SetGroupVersionKind(k.GVK.GroupVersion().WithKind(k.GVK.Kind + "List"))
		err := reader.List(ctx, page, client.InNamespace(k.Namespace), client.Limit(pageSize), client.Continue(next))
		if err != nil {
			return nil, k.unlessAbsent("list", "objects", err)
		}
		for i := range page.Items {
			item, err := k.decode(&page.Items[i])
			if err != nil {
				return nil, err
			}
			all = append(all, *item)
		}
		if next = page.GetContinue(); next == "" {
			return all, nil
		}
	}
}

// Encode turns an object into the form that a client can create.
func (k Kind[T]) Encode(object *T) (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	encoded := &unstructured.Unstructured{Object: content}
	encoded.SetGroupVersionKind(k.GVK)
	if k.Namespace != "" {
		encoded.SetNamespace(k.Namespace)
	}
	return encoded, nil
}

// Set writes one field of the named object, merging maps; a nil value removes the field.
// An object that does not exist is left so.
func (k Kind[T]) Set(ctx context.Context, writer client.Writer, name string, value any, path ...string) error {
	for i := len(path) - 1; i >= 0; i-- {
		value = map[string]any{path[i]: value}
	}
	patch, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return k.unlessAbsent("patch", name, writer.Patch(ctx, k.Named(name), client.RawPatch(types.MergePatchType, patch)))
}

// Delete removes the named object if it exists.
func (k Kind[T]) Delete(ctx context.Context, writer client.Writer, name string) error {
	return k.unlessAbsent("delete", name, writer.Delete(ctx, k.Named(name), client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

func (k Kind[T]) decode(object *unstructured.Unstructured) (*T, error) {
	decoded := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, decoded); err != nil {
		return nil, fmt.Errorf("decode %s %s: %w", k.GVK.Kind, object.GetName(), err)
	}
	return decoded, nil
}

func (k Kind[T]) unlessAbsent(verb, name string, err error) error {
	if client.IgnoreNotFound(err) == nil || meta.IsNoMatchError(err) {
		return nil
	}
	return fmt.Errorf("%s %s %s: %w", verb, k.GVK.Kind, name, err)
}
