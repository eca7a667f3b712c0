package inuse_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/inuse"
)

const (
	shortName = "rancher/fleet:v1"
	fullName  = "docker.io/rancher/fleet:v1"
	template  = "spec: {template: {spec: {containers: [{name: c, image: '" + shortName + "'}]}}}"
)

func imagesOf(t *testing.T, kind, fields string) []string {
	images, err := inuse.Images(t.Context(), fakecluster.New(t, fakecluster.Object{Kind: kind, Key: "apps/w", Fields: fields}))
	require.NoError(t, err)
	return images
}

func TestEveryWayToNameAnImageIsKept(t *testing.T) {
	inPod := map[string]string{
		"container":      "containers: [{name: c, image: '%s'}]",
		"init container": "initContainers: [{name: c, image: '%s'}]",
		"image volume":   "volumes: [{name: v, image: {reference: '%s'}}]",
	}
	inVM := map[string]string{
		"container disk": "volumes: [{name: v, containerDisk: {image: '%s'}}]",
		"kernel boot":    "domain: {firmware: {kernelBoot: {container: {image: '%s'}}}}",
	}
	const inTemplate = "spec: {template: {spec: {%s}}}"
	for _, c := range []struct {
		kind, fields string
		ways         map[string]string
	}{
		{"Deployment", inTemplate, inPod},
		{"StatefulSet", inTemplate, inPod},
		{"DaemonSet", inTemplate, inPod},
		{"ReplicaSet", inTemplate, inPod},
		{"Job", inTemplate, inPod},
		{"ReplicationController", inTemplate, inPod},
		{"PodTemplate", "template: {spec: {%s}}", inPod},
		{"Pod", "spec: {%s}", inPod},
		{"CronJob", "spec: {jobTemplate: {" + inTemplate + "}}", inPod},
		{"VirtualMachine", inTemplate, inVM},
		{"VirtualMachineInstance", "spec: {%s}", inVM},
	} {
		for way, spec := range c.ways {
			t.Run(c.kind+"/"+way, func(t *testing.T) {
				assert.Equal(t, []string{fullName}, imagesOf(t, c.kind, fmt.Sprintf(c.fields, fmt.Sprintf(spec, shortName))))
			})
		}
	}
}

func TestOnlyWorkloadsThatCanStillStartCount(t *testing.T) {
	ownedBy := func(kind string) string {
		return "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: " + kind + ", name: o, uid: u, controller: true}]}, "
	}
	condition := func(name, status string) string {
		return fmt.Sprintf("status: {conditions: [{type: %s, status: %q}]}, ", name, status)
	}
	const pod = "spec: {containers: [{name: c, image: '" + shortName + "'}]}"
	const instance = "spec: {volumes: [{name: v, containerDisk: {image: '" + shortName + "'}}]}"
	for _, c := range []struct {
		name, kind, fields string
		kept               bool
	}{
		{"a Deployment's ReplicaSet", "ReplicaSet", ownedBy("Deployment") + template, false},
		{"another controller's ReplicaSet", "ReplicaSet", ownedBy("Rollout") + template, true},
		{"a ReplicaSet scaled to zero", "ReplicaSet", "spec: {replicas: 0, template: {spec: {containers: [{image: '" + shortName + "'}]}}}", true},
		{"a complete Job", "Job", condition("Complete", "True") + template, false},
		{"a failed Job", "Job", condition("Failed", "True") + template, false},
		{"a Job that has not failed", "Job", condition("Failed", "False") + template, true},
		{"a suspended Job", "Job", condition("Suspended", "True") + template, true},
		{"a pod that waits to start", "Pod", "status: {phase: Pending}, " + pod, true},
		{"a pod that has ended", "Pod", "status: {phase: Succeeded}, " + pod, false},
		{"a DaemonSet's pod", "Pod", ownedBy("DaemonSet") + pod, false},
		{"an operator's pod", "Pod", ownedBy("InstanceManager") + pod, true},
		{"a running VM instance", "VirtualMachineInstance", "status: {phase: Running}, " + instance, true},
		{"a VM instance that has shut down", "VirtualMachineInstance", "status: {phase: Succeeded}, " + instance, false},
		{"a failed VM instance", "VirtualMachineInstance", "status: {phase: Failed}, " + instance, false},
	} {
		t.Run(c.name, func(t *testing.T) { assert.Equal(t, c.kept, len(imagesOf(t, c.kind, c.fields)) == 1) })
	}
}

func TestNamesAreFullSortedAndUnique(t *testing.T) {
	cluster := fakecluster.New(t,
		fakecluster.Object{Kind: "Deployment", Key: "apps/a", Fields: template},
		fakecluster.Object{Kind: "Deployment", Key: "other/b", Fields: "spec: {template: {spec: {containers: [{image: '${IMAGE}'}, {image: 'alpine:3'}]}}}"})
	images, err := inuse.Images(t.Context(), cluster, "quay.io/ours:v2", shortName, "")
	require.NoError(t, err)
	assert.Equal(t, []string{"docker.io/library/alpine:3", fullName, "quay.io/ours:v2"}, images)
}

// An incomplete list would let cleanup remove an image that is in use.
func TestAFailedListGivesNoImages(t *testing.T) {
	cluster := fakecluster.New(t, fakecluster.Object{Kind: "Deployment", Key: "apps/a", Fields: template})
	refused := errors.New("forbidden")
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob", "VirtualMachine", "VirtualMachineInstance"} {
		images, err := inuse.Images(t.Context(), fakecluster.Failing(cluster, kind, refused))
		assert.ErrorIs(t, err, refused, kind)
		assert.Empty(t, images, kind)
	}
}

func TestOnlyKubeVirtMayBeMissing(t *testing.T) {
	cluster := fakecluster.New(t, fakecluster.Object{Kind: "Deployment", Key: "apps/a", Fields: template})
	for kind, optional := range map[string]bool{"VirtualMachine": true, "VirtualMachineInstance": true, "CronJob": false} {
		images, err := inuse.Images(t.Context(), fakecluster.Failing(cluster, kind, &meta.NoKindMatchError{}))
		assert.Equal(t, optional, err == nil, "%s: %v", kind, err)
		assert.Equal(t, optional, len(images) == 1, kind)
	}
}
