package planclient

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/bundle"
)

// Manager is an installed manager.
type Manager struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Image     string `json:"image"`
	// Version is the image's tag. It is empty for an image that is named only by its digest.
	Version  string `json:"version,omitempty"`
	Replicas int32  `json:"replicas"`
	Ready    int32  `json:"ready"`
	// RollingOut reports that pods of an earlier version of the Deployment may still run.
	RollingOut bool `json:"rollingOut,omitempty"`
}

// Managers finds the manager's Deployment by the chart's label, in any namespace. There should be
// at most one.
func (c *Client) Managers(ctx context.Context) ([]Manager, error) {
	var deployments appsv1.DeploymentList
	if err := c.api.List(ctx, &deployments, bundle.ManagerLabels); err != nil {
		return nil, err
	}
	managers := []Manager{}
	for _, deployment := range deployments.Items {
		containers, status := deployment.Spec.Template.Spec.Containers, deployment.Status
		// A service mesh may have put its own container first.
		image := containers[max(0, slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == "manager" }))].Image
		name, _, _ := strings.Cut(image, "@")
		_, tag, _ := strings.Cut(name[strings.LastIndexByte(name, '/')+1:], ":")
		managers = append(managers, Manager{
			Namespace: deployment.Namespace, Name: deployment.Name, Image: image, Version: tag,
			Replicas: ptr.Deref(deployment.Spec.Replicas, 1), Ready: status.ReadyReplicas,
			RollingOut: status.Replicas > status.UpdatedReplicas || status.Replicas > 0 && status.ObservedGeneration < deployment.Generation,
		})
	}
	return managers, nil
}
