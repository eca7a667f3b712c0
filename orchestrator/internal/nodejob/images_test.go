package nodejob

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestOnlyPlatformImagesAreBorrowed(t *testing.T) {
	node := &corev1.Node{Status: corev1.NodeStatus{Images: []corev1.ContainerImage{
		{Names: []string{"docker.io/rancher/large:v1"}, SizeBytes: 900},
		{Names: []string{"example.com/copy:v1", "docker.io/rancher/small:v1"}, SizeBytes: 20},
		{Names: []string{"docker.io/rancher/mirrored-pause:3.6"}, SizeBytes: 30},
		{Names: []string{"docker.io/tenant/pause:v1"}, SizeBytes: 1},
	}}}
	assert.Equal(t, []string{"docker.io/rancher/mirrored-pause:3.6", "docker.io/rancher/small:v1", "docker.io/rancher/large:v1"}, imagesToBorrow(node, nil))
	assert.Equal(t, []string{"kube-proxy:v1", "docker.io/rancher/mirrored-pause:3.6", "docker.io/rancher/small:v1"},
		imagesToBorrow(node, []string{"kube-proxy:v1", "kube-proxy:v1"}))
}
