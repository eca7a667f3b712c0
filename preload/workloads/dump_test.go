package workloads_test

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload/workloads"
)

const workloadDump = `apiVersion: v1
items:
- kind: CronJob
  metadata: {name: backup, namespace: ops}
  spec: {jobTemplate: {spec: {template: {spec: {containers: [{image: alpine}], initContainers: [{image: "r.io/init:1"}]}}}}}
- kind: Pod
  metadata: {name: web, namespace: default}
  spec: {containers: [{image: "docker.io/library/alpine:latest"}], ephemeralContainers: [{image: Not A Name}]}
  status: {containerStatuses: [{image: "r.io/status:1"}]}
- kind: ReplicaSet
  metadata: {name: history, ownerReferences: [{kind: Deployment, name: web}]}
  spec: {replicas: 0, template: {spec: {containers: [{image: "r.io/old:1"}]}}}
- kind: Widget
  metadata: {name: odd}
  spec: {template: text, volumes: 3}
- kind: VirtualMachine
  metadata: {name: vm, namespace: default}
  spec: {template: {spec: {volumes: [{containerDisk: {image: "r.io/disk:1"}}]}}}
kind: List
`

func TestReadTakesYAMLAndJSON(t *testing.T) {
	var tree map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(workloadDump), &tree))
	asJSON, err := json.MarshalIndent(tree, "", "\t")
	require.NoError(t, err)
	for _, dump := range []string{workloadDump, "---\n" + workloadDump + "---\n" + workloadDump + "---\n", "\ufeff" + string(asJSON) + "\r\n" + string(asJSON)} {
		found, err := workloads.Read(strings.NewReader(dump))
		require.NoError(t, err)
		assert.Equal(t, map[string][]string{
			"Not A Name":                      {"Pod default/web"},
			"docker.io/library/alpine:latest": {"CronJob ops/backup", "Pod default/web"},
			"r.io/disk:1":                     {"VirtualMachine default/vm"},
			"r.io/init:1":                     {"CronJob ops/backup"},
		}, workloads.UsersByImage(found))
	}
}

func TestReadSkipsStatusLines(t *testing.T) {
	for _, dump := range []string{
		"Pulled: r.io/chart:1\nDigest: sha256:87\n---\n" + plainPod,
		plainPod + "WARNING: Kubernetes configuration file is group-readable\n---\nPulled: r.io/chart:2\nDigest: sha256:88\n",
		"walk.go:74: found symbolic link in path: /a resolves to /b\ncoalesce.go:286: warning: cannot overwrite table\n---\n" + plainPod,
		"level=INFO msg=\"found symbolic link in path\" path=/a\n---\n" + plainPod,
		"I0102 03:55:22.123456   12345 request.go:697] Waited for 1.1s, request: GET:https://a\n" + plainPod,
		"W0102 03:55:22.123456       7 warnings.go:70] v1 Endpoints is deprecated\n" + plainPod,
		"Warning: v1 Endpoints is deprecated\n" + `{"items": [{"metadata": {"name": "plain"}, "spec": {"containers": [{"image": "r.io/plain:1"}]}}], "kind": "PodList"}`,
	} {
		found, err := workloads.Read(strings.NewReader(dump))
		require.NoError(t, err, dump)
		assert.Equal(t, map[string][]string{"r.io/plain:1": {"Pod plain"}}, workloads.UsersByImage(found))
	}
}

// kyamlList has the form that kubectl 1.34 writes with -o kyaml.
const kyamlList = `---
{
  apiVersion: "v1",
  items: [{
    data: {
      a: "\
         it's \"\n\
         b ], #\
        ",
    },
    kind: "ConfigMap",
  }, {
    kind: "Pod",
    spec: {
      containers: [{
        image: "a",
      }],
    },
  }],
  kind: "List",
}
`

func TestReadRefusesWhatWouldNotFitInMemory(t *testing.T) {
	const many = 500_001
	for name, dump := range map[string]string{
		"JSON items":     `{"kind": "List", "items": [` + strings.Repeat("{},", many) + "{}]}",
		"JSON object":    `{"kind": "A", "spec": [` + strings.Repeat("0,", many) + "0]}",
		"JSON item":      `{"kind": "List", "items": [[` + strings.Repeat("0,", many) + "0]]}",
		"no list":        `{"kind": "A", "items": [` + strings.Repeat("["+strings.Repeat("0,", 1000)+"0],", 500) + "0]}",
		"YAML items":     "kind: List\nitems:\n" + strings.Repeat("- {}\n", many),
		"YAML flow":      "kind: List\nitems: [" + strings.Repeat("{ }, ", many) + "]\n",
		"YAML documents": plainPod + "---\nkind: A\nspec:\n" + strings.Repeat("- 0\n", many),
	} {
		_, err := workloads.Read(strings.NewReader(dump))
		assert.ErrorContains(t, err, "the limit is 500000 objects", name)
	}
	var containers []byte
	for i := range 100_001 {
		containers = fmt.Appendf(containers, `{"image":"a:%d"},`, i)
	}
	_, err := workloads.Read(strings.NewReader(`{"kind": "Pod", "spec": {"containers": [` + string(containers) + `{"image": "a"}]}}`))
	assert.ErrorContains(t, err, "the limit is 100000 different images")
}

func TestALargeYAMLListReadsAsASmallOneDoes(t *testing.T) {
	large := func(dump string) io.Reader { return strings.NewReader(dump + "#" + strings.Repeat(" ", 2<<20)) }
	const tricky = "items:\n\n# first\n-\n  kind: Pod\n  note: |\n    - text\n    items:\n# second\n  spec:\n    containers:\n    - image: a\n- {kind: Job}\nkind: List\n"
	indented := regexp.MustCompile(`(?m)^[- ]`).ReplaceAllString(workloadDump, "  $0")
	for _, dump := range []string{
		workloadDump, indented, tricky, tricky + "---\n" + indented + "---\n" + plainPod,
		"kind: PodList\nitems:\n- spec: {containers: [{image: a}]}\n", "kind: Batch\nitems:\n- image: r.io/a:1\n- image: r.io/b:1\n",
		"items:\nkind: List\n---\n" + plainPod,
		kyamlList, kyamlList + kyamlList, "--- " + strings.TrimPrefix(kyamlList, "---\n"),
		"kind: List\nitems: [ # the first, or ]\n  {kind: Job, note: it's}, {kind: Pod, note: 'it''s ], a', spec: {containers: [{image: a}]}},\n  # none\n  ]\n",
		`---` + "\n" + `{"metadata":{},"items":[{"spec":{"containers":[{"image":"a"}]}}],"kind":"PodList"}` + "\n",
		"kind: Batch\nspec:\n  items: [{image: r.io/a:1}]\n---\n{kind: Batch, spec: {items: [{image: r.io/b:1}]}}\n",
	} {
		want, err := workloads.Read(strings.NewReader(dump))
		require.NoError(t, err, dump)
		got, err := workloads.Read(large(dump))
		require.NoError(t, err, dump)
		assert.Equal(t, want, got)
	}
	for dump, cause := range map[string]string{
		strings.TrimSuffix(workloadDump, "kind: List\n"):     "cut short",
		workloadDump + workloadDump:                          "joined without",
		"kind: List\nitems:\n- kind: Pod\n- kind: [Pod\n":    "the item at line 4",
		"kind: List\nitems:\n  - kind: Pod\n - kind: Pod\n":  "the item at line 3",
		"items:\n- kind: Pod\n- kind: Pod\nkind: a: b\n":     "line 4",
		"kind: List\nitems: [{kind: Pod},\n {kind: a: b}]\n": "the item at line 3",
		kyamlList[:len(kyamlList)-30]:                        "YAML",
	} {
		_, err := workloads.Read(large(dump))
		assert.ErrorContains(t, err, cause)
	}
}

func TestObjectImagesNeedsNoKind(t *testing.T) {
	images, err := workloads.ObjectImages([]byte(`{"spec": {"replicas": 0, "volumes": 3, "template": {"spec": {
		"containers": [{"image": "alpine"}, {"image": "alpine:latest"}],
		"volumes": [{"name": "empty"}, {"image": {"reference": "r.io/model:1"}}],
		"domain": {"firmware": {"kernelBoot": {"container": {"image": "r.io/kernel:1"}}}}}}}}`))
	require.NoError(t, err)
	assert.Equal(t, []string{"docker.io/library/alpine:latest", "r.io/kernel:1", "r.io/model:1"}, images)

	for _, bad := range []string{"", `{"spec": `, "[]"} {
		_, err := workloads.ObjectImages([]byte(bad))
		assert.Error(t, err, bad)
	}
}

func TestReadRefusesWhatWouldLookLikeNoImages(t *testing.T) {
	for dump, cause := range map[string]string{
		"": "empty",
		"NAME   READY   STATUS\nweb    1/1     Running\n":                             `no "kind"`,
		strings.TrimSuffix(workloadDump, "kind: List\n"):                              "cut short",
		workloadDump + workloadDump:                                                   "joined without",
		`{"kind": "Pod"`:                                                              "not valid JSON",
		`{"kind": "List", "items": [], "items": []}`:                                  "given twice",
		`{"kind": "List", "items": []} []`:                                            `document 2: it has no "kind"`,
		"kind: List\nitems: []\n":                                                     "holds no workload",
		"apiVersion: v1\nkind: Service\n":                                             "holds no workload",
		"No resources found in default namespace.\n":                                  `no "kind"`,
		"error: the server doesn't have a resource type \"vm\"\n":                     "resource type",
		workloadDump + "Error from server (Forbidden): cronjobs.batch is forbidden\n": "cronjobs.batch is forbidden",
		`{"items": [`: "not valid JSON",
		workloadDump + "E0102 03:55:22.123456   12345 memcache.go:265] couldn't get current server API group list: EOF\n": "holds an error",
		"NAME: app\nSTATUS: pending-install\nMANIFEST:\n---\n" + plainPod:                                                 "helm template",
		"apiVersion: kubevirt.io/v1\nkind: VirtualMachine\nmetadata:\n  name: cut":                                        "it has no spec",
	} {
		_, err := workloads.Read(strings.NewReader(dump))
		assert.ErrorContains(t, err, cause)
	}
}

func FuzzReadWorkloads(f *testing.F) {
	f.Add(workloadDump)
	f.Add(`{"kind": "Pod", "spec": {"containers": [{"image": "a"}]}}`)
	f.Add("kind: A\ntemplate: &t {template: *t}")
	f.Fuzz(func(t *testing.T, dump string) {
		found, _ := workloads.Read(strings.NewReader(dump))
		for _, workload := range found {
			assert.IsIncreasing(t, workload.Images)
		}
	})
}
