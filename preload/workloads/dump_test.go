package workloads_test

import (
	"encoding/json"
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
		"NAME   READY   STATUS\nweb    1/1     Running\n": `no "kind"`,
		strings.TrimSuffix(workloadDump, "kind: List\n"):  "cut short",
		workloadDump + workloadDump:                       "joined without",
		`{"items": [`:                                     "not valid JSON",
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
