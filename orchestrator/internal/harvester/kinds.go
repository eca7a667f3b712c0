// Package harvester reads and writes the objects of Harvester, Rancher, Longhorn and
// KubeVirt. Its types hold only the fields that the orchestrator uses, so objects are
// changed by patch and never written back whole.
package harvester

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The namespaces that Harvester fixes.
const (
	Namespace      = "harvester-system"
	FleetNamespace = "fleet-local"
)

// pageSize bounds the memory that a list takes on a cluster with many VMs or volumes.
const pageSize = 250

// ErrNotInstalled reports that the cluster does not have a kind's CRD.
var ErrNotInstalled = errors.New("the cluster does not have this kind")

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

	StorageClasses       = kind[Object]("storage.k8s.io/v1", "StorageClass", "")
	CAPIClusters         = kind[CAPICluster]("cluster.x-k8s.io/v1beta2", "Cluster", FleetNamespace)
	LegacyCAPIClusters   = kind[CAPICluster]("cluster.x-k8s.io/v1beta1", "Cluster", FleetNamespace)
	Bundles              = kind[Bundle]("fleet.cattle.io/v1alpha1", "Bundle", "")
	LonghornNodes        = kind[LonghornNode]("longhorn.io/v1beta2", "Node", "longhorn-system")
	Replicas             = kind[Object]("longhorn.io/v1beta2", "Replica", "longhorn-system")
	BackingImages        = kind[BackingImage]("longhorn.io/v1beta2", "BackingImage", "longhorn-system")
	InstanceManagers     = kind[Object]("longhorn.io/v1beta2", "InstanceManager", "longhorn-system")
	BackingImageManagers = kind[Object]("longhorn.io/v1beta2", "BackingImageManager", "longhorn-system")
	IPPools              = kind[IPPool]("whereabouts.cni.cncf.io/v1alpha1", "IPPool", "kube-system")
)

// NotInstalledError is ErrNotInstalled, with the kind that is missing.
type NotInstalledError struct{ Kind schema.GroupKind }

func (e NotInstalledError) Error() string { return ErrNotInstalled.Error() }
func (e NotInstalledError) Unwrap() error { return ErrNotInstalled }

func kind[T any](apiVersion, name, namespace string) Kind[T] {
	return Kind[T]{GVK: schema.FromAPIVersionAndKind(apiVersion, name), Namespace: namespace}
}

// Object holds the metadata that every type in this package embeds.
type Object struct {
	metav1.ObjectMeta `json:"metadata"`
}

// Key returns "namespace/name".
func (o Object) Key() string { return o.Namespace + "/" + o.Name }

// In returns the kind in another namespace.
func (k Kind[T]) In(namespace string) Kind[T] { return Kind[T]{GVK: k.GVK, Namespace: namespace} }

// Named returns an object that has only its kind, namespace and name set, for use in a request.
func (k Kind[T]) Named(name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(k.GVK)
	object.SetNamespace(k.Namespace)
	object.SetName(name)
	return object
}

// Metadata returns an empty object for watching only the metadata of the kind's objects.
func (k Kind[T]) Metadata() *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(k.GVK)
	return object
}

// Find returns the named object, or nil if it or its kind does not exist.
func (k Kind[T]) Find(ctx context.Context, reader client.Reader, name string) (*T, error) {
	found, err := k.FindStrict(ctx, reader, name)
	if errors.Is(err, ErrNotInstalled) {
		return nil, nil
	}
	return found, err
}

// FindStrict is like Find, but returns ErrNotInstalled if the cluster does not have the kind.
func (k Kind[T]) FindStrict(ctx context.Context, reader client.Reader, name string) (*T, error) {
	object := k.Named(name)
	err := reader.Get(ctx, client.ObjectKeyFromObject(object), object)
	// A missing object is answered with a Status, and a path that is not served with plain text.
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) && apierrors.IsUnexpectedServerError(err) {
		err = NotInstalledError{k.GVK.GroupKind()}
	}
	if err != nil {
		return nil, k.ignoreAbsent("read", name, err)
	}
	return Decode[T](object)
}

// List returns every object of the kind, and none if the cluster does not have the kind.
func (k Kind[T]) List(ctx context.Context, reader client.Reader) ([]T, error) {
	all, err := k.ListStrict(ctx, reader)
	if errors.Is(err, ErrNotInstalled) {
		return nil, nil
	}
	return all, err
}

// ListStrict is like List, but returns ErrNotInstalled if the cluster does not have the kind.
func (k Kind[T]) ListStrict(ctx context.Context, reader client.Reader) ([]T, error) {
	var all []T
	err := k.Each(ctx, reader, func(object *unstructured.Unstructured) error {
		decoded, err := Decode[T](object)
		if err == nil {
			all = append(all, *decoded)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// Each calls visit with every object of the kind, whole and not decoded. It reads them a page at
// a time, and returns ErrNotInstalled if the cluster does not have the kind.
func (k Kind[T]) Each(ctx context.Context, reader client.Reader, visit func(*unstructured.Unstructured) error) error {
	// PageBufferSize stays zero, so the pager reads only one page ahead.
	pages := pager.ListPager{PageSize: pageSize, PageFn: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page := &unstructured.UnstructuredList{}
		page.SetGroupVersionKind(k.GVK.GroupVersion().WithKind(k.GVK.Kind + "List"))
		err := reader.List(ctx, page, client.InNamespace(k.Namespace), client.Limit(options.Limit), client.Continue(options.Continue))
		if isAbsent(err) {
			err = NotInstalledError{k.GVK.GroupKind()}
		}
		if err != nil {
			return nil, fmt.Errorf("list %s objects: %w", k.GVK.Kind, err)
		}
		return page, nil
	}}
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error { return visit(object.(*unstructured.Unstructured)) })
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
// It does nothing if the object does not exist.
func (k Kind[T]) Set(ctx context.Context, writer client.Writer, name string, value any, path ...string) error {
	for i := len(path) - 1; i >= 0; i-- {
		value = map[string]any{path[i]: value}
	}
	patch, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return k.ignoreAbsent("patch", name, writer.Patch(ctx, k.Named(name), client.RawPatch(types.MergePatchType, patch)))
}

// Delete removes the named object if it exists.
func (k Kind[T]) Delete(ctx context.Context, writer client.Writer, name string) error {
	return k.ignoreAbsent("delete", name, writer.Delete(ctx, k.Named(name), client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

// Decode converts an object that Each passed on into a T.
func Decode[T any](object *unstructured.Unstructured) (*T, error) {
	decoded := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, decoded); err != nil {
		return nil, fmt.Errorf("decode %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	return decoded, nil
}

// ignoreAbsent returns nil if the object or its kind does not exist. It adds the failed request
// to any other error.
func (k Kind[T]) ignoreAbsent(verb, name string, err error) error {
	if err == nil || isAbsent(err) {
		return nil
	}
	return fmt.Errorf("%s %s %s: %w", verb, k.GVK.Kind, name, err)
}

func isAbsent(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

// ExplainMissingKind adds the next step to an error that reports a missing CRD. It returns any
// other error unchanged.
func ExplainMissingKind(err error) error {
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("%w; install the upgrade-manager chart on a Harvester cluster", err)
	}
	return err
}
