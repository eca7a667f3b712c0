// Package fakecluster gives unit tests a Harvester cluster in controller-runtime's fake client.
// It needs no API server, so it has no schemas, permissions or webhooks; the tests that use
// package simcluster cover those.
package fakecluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

var apiVersions = map[string]string{
	"Node": "v1", "Secret": "v1", "Pod": "v1", "PodTemplate": "v1", "ReplicationController": "v1",
	"EndpointSlice": "discovery.k8s.io/v1", "Job": "batch/v1", "CronJob": "batch/v1",
	"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "ReplicaSet": "apps/v1",
	"Cluster": "provisioning.cattle.io/v1", "Machine": "cluster.x-k8s.io/v1beta2", "ManagedChart": "management.cattle.io/v3",
	"Volume": "longhorn.io/v1beta2", "VirtualMachine": "kubevirt.io/v1", "VirtualMachineInstance": "kubevirt.io/v1",
	"UpgradePlan":  "management.harvesterhci.io/v1beta1",
	"CAPI Cluster": "cluster.x-k8s.io/v1beta2", "Bundle": "fleet.cattle.io/v1alpha1", "IPPool": "whereabouts.cni.cncf.io/v1alpha1",
	"Longhorn Node": "longhorn.io/v1beta2", "Longhorn Setting": "longhorn.io/v1beta2", "Replica": "longhorn.io/v1beta2",
	"BackingImage": "longhorn.io/v1beta2", "InstanceManager": "longhorn.io/v1beta2", "BackingImageManager": "longhorn.io/v1beta2",
}

// Object describes one object, or a change to an earlier one of the same kind and key.
type Object struct {
	// Kind is taken to be in the group harvesterhci.io unless apiVersions lists it. Where two
	// groups have a kind of the same name, a word before it tells them apart, as in "Longhorn Node".
	Kind string
	// Key is "namespace/name", or just the name if the kind has no namespace.
	Key string
	// Fields is the inside of a YAML flow mapping, such as "spec: {enabled: true}".
	Fields string
}

// Healthy returns a cluster on v1.7.1 that fails no check. Its nodes are node1, node2 and
// so on, and it has the Version v1.8.0.
func Healthy(nodes int) []Object {
	objects := []Object{
		{"Cluster", "fleet-local/local", "status: {ready: true}"},
		{"CAPI Cluster", "fleet-local/local", "status: {phase: Provisioned}"},
		{"Bundle", "fleet-local/mcc-harvester", "spec: {helm: {}}, status: {summary: {desiredReady: 1, ready: 1}}"},
		{"Secret", "fleet-local/local-kubeconfig", "metadata: {labels: {cluster.x-k8s.io/cluster-name: local}}"},
		{"Setting", "server-version", "value: v1.7.1"},
		{"Version", "harvester-system/v1.8.0", "spec: {isoURL: 'http://127.0.0.1:1/harvester.iso'}"},
		{"EndpointSlice", "default/kubernetes", "metadata: {labels: {kubernetes.io/service-name: kubernetes}}, addressType: IPv4, endpoints: [{addresses: [127.0.0.1]}]"},
	}
	for i := 1; i <= nodes; i++ {
		name := fmt.Sprintf("node%d", i)
		objects = append(objects,
			Object{"Node", name, fmt.Sprintf(`status: {conditions: [{type: Ready, status: "True"}]}, metadata: {
				labels: {harvesterhci.io/managed: "true", kubernetes.io/hostname: %[1]s}, annotations: {cluster.x-k8s.io/machine: of-%[1]s, rke2.io/internal-ip: 127.0.0.1}}`, name)},
			Object{"Machine", "fleet-local/of-" + name, "status: {phase: Running, nodeRef: {name: " + name + "}}"})
	}
	return objects
}

// Without returns the objects that are not of the given kind.
func Without(objects []Object, kind string) []Object {
	return slices.DeleteFunc(slices.Clone(objects), func(object Object) bool { return object.Kind == kind })
}

// New returns a client of a cluster that holds the objects.
func New(t testing.TB, objects ...Object) client.WithWatch {
	t.Helper()
	scheme := runtime.NewScheme()
	require.NoError(t, clientscheme.AddToScheme(scheme))
	require.NoError(t, upgradeplan.AddToScheme(scheme))
	// The default tracker keeps managed fields, which no test reads, and builds a REST mapper for every write.
	tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	builder := fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(tracker)
	for _, object := range Build(t, objects...) {
		builder.WithObjects(object)
	}
	return builder.Build()
}

// Build merges each change into the object that it changes, and returns the objects by ID.
func Build(t testing.TB, objects ...Object) map[string]*unstructured.Unstructured {
	t.Helper()
	built := map[string]*unstructured.Unstructured{}
	for _, object := range objects {
		id := object.ID()
		if built[id] == nil {
			built[id] = object.empty()
		}
		object.mergeInto(t, built[id])
	}
	return built
}

// Build returns the object, for a test that creates it later.
func (o Object) Build(t testing.TB) *unstructured.Unstructured {
	t.Helper()
	object := o.empty()
	o.mergeInto(t, object)
	return object
}

func (o Object) mergeInto(t testing.TB, object *unstructured.Unstructured) {
	t.Helper()
	var fields map[string]any
	require.NoError(t, yaml.Unmarshal([]byte("{"+o.Fields+"}"), &fields), o.Kind+" "+o.Key)
	merge(object.Object, fields)
}

// ID is the same for an object and for the changes to it.
func (o Object) ID() string { return o.Kind + " " + o.Key }

func (o Object) empty() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetKind(o.Kind[strings.LastIndex(o.Kind, " ")+1:])
	object.SetAPIVersion("harvesterhci.io/v1beta1")
	if apiVersion, listed := apiVersions[o.Kind]; listed {
		object.SetAPIVersion(apiVersion)
	}
	object.SetName(o.Key)
	if namespace, name, namespaced := strings.Cut(o.Key, "/"); namespaced {
		object.SetNamespace(namespace)
		object.SetName(name)
	}
	return object
}

// merge merges nested maps and replaces every other value.
func merge(object, change map[string]any) {
	for key, value := range change {
		oldMap, wasMap := object[key].(map[string]any)
		if newMap, isMap := value.(map[string]any); wasMap && isMap {
			merge(oldMap, newMap)
		} else {
			object[key] = value
		}
	}
}

// Failing returns a client on which every read of the given kind returns err.
func Failing(cluster client.WithWatch, kind string, err error) client.WithWatch {
	isOfKind := func(object runtime.Object) bool {
		gvk, unknown := cluster.GroupVersionKindFor(object)
		return unknown == nil && strings.TrimSuffix(gvk.Kind, "List") == kind
	}
	return interceptor.NewClient(cluster, interceptor.Funcs{
		Get: func(ctx context.Context, _ client.WithWatch, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
			if isOfKind(object) {
				return err
			}
			return cluster.Get(ctx, key, object, options...)
		},
		List: func(ctx context.Context, _ client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			if isOfKind(list) {
				return err
			}
			return cluster.List(ctx, list, options...)
		},
	})
}
