package bundle

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// part is one file of objects.
type part struct {
	file string
	// kinds holds the versions of one kind. The first that the cluster has is read.
	kinds []kind
	// wanted picks the objects. Nil picks all.
	wanted func(*unstructured.Unstructured) bool
	// fields, if set, is all that is kept besides the object's name and labels. It is set for kinds
	// that hold users' own configuration, such as chart values and cloud-init, where any text can be a secret.
	fields []string
}

type kind = harvester.Kind[harvester.Object]

func builtIn(apiVersion, name, namespace string) []kind {
	return []kind{{GVK: schema.FromAPIVersionAndKind(apiVersion, name), Namespace: namespace}}
}

func kinds[T any](versions ...harvester.Kind[T]) (all []kind) {
	for _, version := range versions {
		all = append(all, kind(version))
	}
	return all
}

func named(names ...string) func(*unstructured.Unstructured) bool {
	return func(object *unstructured.Unstructured) bool { return slices.Contains(names, object.GetName()) }
}

func (a *archive) parts() []part {
	ofPlan := func(object *unstructured.Unstructured) bool {
		return object.GetLabels()[manifests.LabelPlan] == a.Plan.Name
	}
	isISO := func(image *unstructured.Unstructured) bool {
		return ofPlan(image) || image.GetName() == a.Plan.Spec.ImageName()
	}
	// The payload's list of stopped VMs has no label, and the ISO's ConfigMap holds the site's proxy settings.
	isHarmless := func(configMap *unstructured.Unstructured) bool {
		return configMap.GetName() == manifests.Builder{Plan: a.Plan}.RestoreVMConfigMap().Name ||
			ofPlan(configMap) && configMap.GetLabels()[manifests.LabelComponent] != manifests.ComponentISO
	}
	return []part{
		{file: "versions", kinds: kinds(harvester.Versions), wanted: named(a.Plan.Spec.Version)},
		{file: "images", kinds: kinds(harvester.Images), wanted: isISO},
		{file: "upgrades", kinds: kinds(harvester.Upgrades)},
		{file: "jobs", kinds: builtIn("batch/v1", "Job", harvester.Namespace), wanted: ofPlan},
		{file: "pods", kinds: builtIn("v1", "Pod", harvester.Namespace), wanted: ofPlan},
		{file: "deployments", kinds: builtIn("apps/v1", "Deployment", harvester.Namespace), wanted: ofPlan},
		{file: "services", kinds: builtIn("v1", "Service", harvester.Namespace), wanted: ofPlan},
		{file: "configmaps", kinds: builtIn("v1", "ConfigMap", harvester.Namespace), wanted: isHarmless},
		{file: "nodes", kinds: builtIn("v1", "Node", ""), fields: []string{"spec", "status.conditions", "status.nodeInfo", "status.capacity", "status.allocatable"}},
		{file: "settings", kinds: kinds(harvester.Settings), wanted: named("server-version", "upgrade-config")},
		{file: "clusters", kinds: kinds(harvester.Clusters), fields: []string{
			"spec.kubernetesVersion", "spec.rkeConfig.provisionGeneration", "spec.rkeConfig.upgradeStrategy", "status",
		}},
		{file: "machines", kinds: kinds(harvester.Machines, harvester.LegacyMachines), fields: []string{"status"}},
		{file: "managedcharts", kinds: kinds(harvester.ManagedCharts), fields: []string{"spec.chart", "spec.version", "spec.paused", "status.conditions", "status.display"}},
		{file: "addons", kinds: kinds(harvester.Addons), fields: []string{"spec.chart", "spec.version", "spec.enabled", "status"}},
		{file: "volumes", kinds: kinds(harvester.Volumes), fields: []string{"spec.numberOfReplicas", "status.state", "status.robustness", "status.currentNodeID"}},
		{file: "virtualmachineinstances", kinds: kinds(harvester.VMIs), fields: []string{"status.phase", "status.nodeName", "status.conditions"}},
	}
}

func (a *archive) addObjects(ctx context.Context) {
	a.addPlan("objects/upgradeplan.yaml")
	for _, part := range a.parts() {
		a.addPart(ctx, "objects/"+part.file+".yaml", part)
	}
}

func (a *archive) addEvents(ctx context.Context) {
	// Kubernetes stores the events of cluster-scoped objects in the namespace default.
	a.addPart(ctx, "events/plan-and-nodes.yaml", part{kinds: builtIn("v1", "Event", "default"), wanted: func(event *unstructured.Unstructured) bool {
		about, _, _ := unstructured.NestedStringMap(event.Object, "involvedObject")
		return about["kind"] == "Node" || about["kind"] == upgradeplan.GroupVersionKind.Kind && about["name"] == a.Plan.Name
	}})
	a.addPart(ctx, "events/harvester-system.yaml", part{kinds: builtIn("v1", "Event", harvester.Namespace)})
}

func (a *archive) addPart(ctx context.Context, file string, part part) {
	var documents bytes.Buffer
	var err error
	for _, kind := range part.kinds {
		err = kind.Each(ctx, a.Reader, func(object *unstructured.Unstructured) error {
			if part.wanted != nil && !part.wanted(object) {
				return nil
			}
			return encode(&documents, only(object, part.fields))
		})
		if !errors.Is(err, harvester.ErrNotInstalled) {
			break
		}
	}
	if err != nil {
		a.couldNotCollect(file, err)
		return
	}
	a.add(file, documents.Bytes())
}

func (a *archive) addPlan(file string) {
	var document bytes.Buffer
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(a.Plan)
	if err == nil {
		plan := &unstructured.Unstructured{Object: content}
		plan.SetGroupVersionKind(upgradeplan.GroupVersionKind)
		err = encode(&document, plan)
	}
	if err != nil {
		a.couldNotCollect(file, err)
		return
	}
	a.add(file, document.Bytes())
}

// only returns the object with just these fields, or whole if there are none.
func only(object *unstructured.Unstructured, fields []string) *unstructured.Unstructured {
	if fields == nil {
		return object
	}
	kept := &unstructured.Unstructured{Object: map[string]any{}}
	for _, field := range append([]string{"apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.labels"}, fields...) {
		path := strings.Split(field, ".")
		if value, found, _ := unstructured.NestedFieldNoCopy(object.Object, path...); found {
			_ = unstructured.SetNestedField(kept.Object, value, path...) // No field lies within another.
		}
	}
	return kept
}

func encode(documents *bytes.Buffer, object *unstructured.Unstructured) error {
	object.SetManagedFields(nil)
	document, err := yaml.Marshal(scrub("", object.Object))
	documents.WriteString("---\n")
	documents.Write(document)
	return err
}
