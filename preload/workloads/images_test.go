package workloads_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/workloads"
)

const plainPod = "apiVersion: v1\nkind: Pod\nmetadata: {name: plain}\nspec: {containers: [{image: r.io/plain:1}]}\n"

// readBesideAPod reads one object from a file that is sure to hold a workload.
func readBesideAPod(t *testing.T, object string) workloads.Workload {
	t.Helper()
	found, err := workloads.Read(strings.NewReader(plainPod + "---\n" + object))
	require.NoError(t, err, object)
	require.LessOrEqual(t, len(found), 2)
	return append(found, workloads.Workload{})[1]
}

func customResource(spec string) string {
	return "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w, labels: {image: r.io/label:1}}\nstatus: {image: r.io/status:1}\nspec: " + spec
}

func TestImagesAreFoundInAnyCustomResource(t *testing.T) {
	sum := "sha256:" + strings.Repeat("a", 64)
	for spec, want := range map[string]string{
		`{image: r.io/a:1}`: "r.io/a:1",
		`{image: redis}`:    "docker.io/library/redis:latest",
		`{version: v1.2+k3s1, upgrade: {image: r.io/a}}`:                       "r.io/a:v1.2-k3s1",
		`{baseImage: r.io/a, tag: v2}`:                                         "r.io/a:v2",
		`{imageName: r.io/a:1, imagePullPolicy: Always}`:                       "r.io/a:1",
		`{steps: [{run: {sidecar_image: r.io/a:1}}]}`:                          "r.io/a:1",
		`{images: [r.io/a:1, r.io/b:1]}`:                                       "r.io/a:1 r.io/b:1",
		`{images: {api: r.io/a:1, db: {repository: r.io/b, tag: v2}}}`:         "r.io/a:1 r.io/b:v2",
		`{image: {registry: r.io, repository: a, tag: v1}}`:                    "r.io/a:v1",
		`{image: {repository: r.io/a, digest: "` + sum + `"}}`:                 "r.io/a@" + sum,
		`{source: {registry: {url: "docker://r.io/a:1"}}}`:                     "r.io/a:1",
		`{workers: [{pod: {containers: [{image: r.io/a:1}, {name: tuned}]}}]}`: "r.io/a:1",
		`{backingImage: ubuntu, image: "https://example.com/a.qcow2"}`:         "",
		`{nodeSelector: {image: r.io/a:1}, image: ""}`:                         "",
	} {
		got := readBesideAPod(t, customResource(spec))
		assert.Equal(t, want, strings.Join(got.Images, " "), spec)
		assert.Empty(t, got.Problem, spec)
	}
}

func TestWhatIsNotRunningStillNamesItsImages(t *testing.T) {
	const template = "template: {spec: {containers: [{image: r.io/a:1}]}}"
	for _, object := range []string{
		"apiVersion: batch/v1\nkind: CronJob\nspec: {suspend: true, jobTemplate: {spec: {" + template + "}}}",
		"apiVersion: apps/v1\nkind: StatefulSet\nspec: {replicas: 0, " + template + "}",
		"apiVersion: apps/v1\nkind: ReplicaSet\nspec: {replicas: 0, " + template + "}",
		"apiVersion: v1\nkind: Pod\nspec: {containers: [{image: r.io/b:1}], volumes: [{image: {reference: r.io/a:1}}]}",
		"apiVersion: kubevirt.io/v1\nkind: VirtualMachine\nspec: {runStrategy: Halted, template: {spec: {volumes: [{containerDisk: {image: r.io/a:1}}]}}}",
		"apiVersion: kubevirt.io/v1\nkind: VirtualMachine\nspec: {template: {spec: {domain: {firmware: {kernelBoot: {container: {image: r.io/a:1}}}}}}}",
	} {
		assert.Contains(t, readBesideAPod(t, object).Images, "r.io/a:1", object)
	}
}

func TestAnObjectThatIsNotUnderstoodIsListed(t *testing.T) {
	for object, problem := range map[string]string{
		"apiVersion: v1\nkind: Pod\nspec: {containers: {image: nginx}}":                      "spec.containers is not a list",
		"apiVersion: v1\nkind: Pod\nspec: {containers: [{image: a}, {name: b}]}":             "spec.containers[1] names no image",
		"apiVersion: v1\nkind: Pod\nspec: {containers: [{image: a}], initContainers: [b]}":   "spec.initContainers[0] names no image",
		"apiVersion: v1\nkind: Pod\nspec: {containers: [{image: a}], volumes: {image: b}}":   "spec.volumes is not a list",
		"apiVersion: v1\nkind: Pod\nspec: {containers: [{image: a}], volumes: [{image: b}]}": "spec.volumes[0].image names no image",
		"apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: only-metadata}":             "it has no container",
		"kind: VirtualMachine\nspec: {volumes: [{containerDisk: r.io/a:1}]}":                 "spec.volumes[0].containerDisk names no image",
		customResource(`{image: "{{ .Values.image }}"}`):                                     "spec.image is not an image name",
		customResource(`{image: {repository: r.io/a, tag: 1.20}}`):                           "spec.image gives no tag as text",
		customResource(`{image: {tag: v1}}`):                                                 "spec.image speaks of an image in a form that is not known",
		"kind: List\nitems: [text]":                                                          "one of its items is not an object",
		"kind: List\nitems: [{metadata: {name: a}}]":                                         `one of its items has no "kind"`,
		"kind: PodList\nmetadata: {continue: abc}\nitems: []":                                "it is only one page of a longer list",
	} {
		got := readBesideAPod(t, object)
		assert.Equal(t, problem, got.Problem, object)
		assert.ErrorIs(t, workloads.RequireUnderstood([]workloads.Workload{got}), workloads.ErrNotUnderstood)
	}
}

func TestDataAndSchemasNameNoImages(t *testing.T) {
	for _, object := range []string{
		"apiVersion: v1\nkind: ConfigMap\ndata: {image: r.io/a:1, containers: many, volumes: few}",
		"apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nspec: {properties: {containers: {type: array}}}",
	} {
		assert.Zero(t, readBesideAPod(t, object), object)
	}
}
