// Package planrepo runs the repo that serves a plan's ISO inside the cluster, and asks it
// about the release.
package planrepo

import (
	"cmp"
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/harvester"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/jobs"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/kube"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/manifests"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/planstate"
)

// maxReplicas keeps one pod up while a drain moves the other.
const maxReplicas = 2

// Server manages the repo's Deployment and Service.
type Server struct {
	Client client.Client
	Cache  client.Reader
	State  *planstate.State
	Build  manifests.Builder
	ISO    ISOAccess
	// Workers is the number of nodes that can run a repo pod.
	Workers int
}

// Start creates the repo, and waits until its pods are ready and its Service has an endpoint.
func (s Server) Start(ctx context.Context) error {
	deployment, service, err := s.ensure(ctx)
	if err != nil {
		return err
	}
	if want, have := *deployment.Spec.Replicas, deployment.Status.AvailableReplicas; have < want {
		problem, err := s.problemSuffix(ctx)
		if err != nil {
			return err
		}
		return planstate.WaitFor("the repo's pods, of which %d of %d are ready%s", have, want, problem)
	}
	var endpoints discoveryv1.EndpointSliceList
	if err := s.Cache.List(ctx, &endpoints, client.InNamespace(harvester.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: service.Name}); err != nil {
		return err
	}
	reachable := slices.ContainsFunc(endpoints.Items, func(slice discoveryv1.EndpointSlice) bool { return len(harvester.ReadyAddresses(slice)) > 0 })
	if service.Spec.ClusterIP == "" || !reachable {
		return planstate.WaitFor("the repo's Service to get an endpoint")
	}
	return nil
}

// KeepRunningDuring wraps work that runs the payload's scripts. While that work waits, a
// deleted repo is created again, and a repo with no ready pod is reported. The scripts wait
// for the repo without limit, in phases that cannot be aborted.
func (s Server) KeepRunningDuring(work func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		result := work(ctx)
		wait, waits := errors.AsType[planstate.Waiting](result)
		if !waits {
			return result
		}
		deployment, _, err := s.ensure(ctx)
		if err != nil {
			return err
		}
		if deployment.Status.AvailableReplicas > 0 {
			return result
		}
		problem, err := s.problemSuffix(ctx)
		if err != nil {
			return err
		}
		return planstate.WaitFor("%s; the repo, which the scripts need, has no ready pod%s", string(wait), problem)
	}
}

// Pods returns the repo's pods, sorted by name.
func (s Server) Pods(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	if err := s.Cache.List(ctx, &pods, client.InNamespace(harvester.Namespace), client.MatchingLabels(s.Build.Labels(manifests.ComponentRepo))); err != nil {
		return nil, err
	}
	// The cache lists in no fixed order. A message that varied with it would cause a status
	// write on every reconcile.
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods.Items, nil
}

// ensure returns the Deployment and the Service. If one is missing, it creates that one and
// waits for the cache to see it.
func (s Server) ensure(ctx context.Context) (*appsv1.Deployment, *corev1.Service, error) {
	deployment, service := &appsv1.Deployment{}, &corev1.Service{}
	if err := s.getOrCreate(ctx, "Deployment", deployment, s.createDeployment); err != nil {
		return nil, nil, err
	}
	if err := s.getOrCreate(ctx, "Service", service, s.createService); err != nil {
		return nil, nil, err
	}
	return deployment, service, nil
}

func (s Server) getOrCreate(ctx context.Context, kind string, into client.Object, create func(context.Context) error) error {
	err := s.Cache.Get(ctx, client.ObjectKey{Namespace: harvester.Namespace, Name: s.Build.RepoName()}, into)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err == nil && s.State.Owns(into) {
		return nil
	}
	if err := create(ctx); err != nil {
		return err
	}
	return planstate.WaitFor("the repo's %s", kind)
}

func (s Server) createDeployment(ctx context.Context) error {
	source, err := s.ISO.Prepare(ctx)
	if err != nil {
		return err
	}
	checkpoint := s.State.Checkpoint
	return kube.CreateIfMissing(ctx, s.Client, s.Build.RepoDeployment(manifests.Repo{
		Source: source, Validator: checkpoint.ISOValidator, ISOSize: checkpoint.ISOSize, Replicas: int32(min(max(s.Workers, 1), maxReplicas)),
	}))
}

func (s Server) createService(ctx context.Context) error {
	return kube.CreateIfMissing(ctx, s.Client, s.Build.RepoService())
}

// problemSuffix returns ": " and what keeps a repo pod from running, or "" if no cause is known.
func (s Server) problemSuffix(ctx context.Context) (string, error) {
	pods, err := s.Pods(ctx)
	if err != nil {
		return "", err
	}
	for i := range pods {
		if problem := jobs.PodProblem(&pods[i]); problem != "" {
			return ": " + problem, nil
		}
	}
	return "", nil
}
