package preload_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/harvester-upgrade-repo/upgrade-repo/preload"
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
  metadata: {name: history}
  spec: {replicas: 0, template: {spec: {containers: [{image: "r.io/old:1"}]}}}
- kind: Widget
  metadata: {name: odd}
  spec: {template: text, volumes: 3}
- kind: VirtualMachine
  metadata: {name: vm, namespace: default}
  spec: {template: {spec: {volumes: [{containerDisk: {image: "r.io/disk:1"}}]}}}
kind: List
`

func TestParseWorkloads(t *testing.T) {
	var tree map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(workloadDump), &tree))
	asJSON, err := json.Marshal(tree)
	require.NoError(t, err)
	for _, dump := range []string{workloadDump, "---\n" + workloadDump + "---\n" + workloadDump + "---\n", "\ufeff" + string(asJSON) + "\r\n" + string(asJSON)} {
		images, err := preload.ParseWorkloads(strings.NewReader(dump))
		require.NoError(t, err)
		assert.Equal(t, []preload.WorkloadImage{
			{Name: "Not A Name", UsedBy: []string{"Pod default/web"}},
			{Name: "docker.io/library/alpine:latest", UsedBy: []string{"CronJob ops/backup", "Pod default/web"}},
			{Name: "r.io/disk:1", UsedBy: []string{"VirtualMachine default/vm"}},
		}, preload.MissingImages(images, []string{"r.io/init:1"}))
	}
}

func TestParseWorkloadsRefusesWhatWouldLookLikeNoImages(t *testing.T) {
	for dump, cause := range map[string]string{
		"": "empty",
		"NAME   READY   STATUS\nweb    1/1     Running\n": `no "kind"`,
		strings.TrimSuffix(workloadDump, "kind: List\n"):  "cut short",
		workloadDump + workloadDump:                       "joined without",
		`{"items": [`:                                     "not valid JSON",
	} {
		_, err := preload.ParseWorkloads(strings.NewReader(dump))
		assert.ErrorContains(t, err, cause)
	}
}

func FuzzParseWorkloads(f *testing.F) {
	f.Add(workloadDump)
	f.Add(`{"kind": "Pod", "spec": {"containers": [{"image": "a"}]}}`)
	f.Add("kind: A\ntemplate: &t {template: *t}")
	f.Fuzz(func(t *testing.T, dump string) {
		images, _ := preload.ParseWorkloads(strings.NewReader(dump))
		for _, image := range images {
			assert.NotEmpty(t, image.UsedBy)
		}
	})
}
