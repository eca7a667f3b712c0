package orchestrator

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
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/workload"
)

// maxRepoReplicas keeps one pod up while a drain moves the other.
const maxRepoReplicas = 2

// createRepo starts the repo and waits until its Service leads somewhere.
func (p *pass) createRepo(ctx context.Context) error {
	name := p.build().RepoName()
	deployment, service := &appsv1.Deployment{}, &corev1.Service{}
	if err := p.ensureRepo(ctx, deployment, service); err != nil {
		return err
	}
	if want, have := *deployment.Spec.Replicas, deployment.Status.AvailableReplicas; have < want {
		trouble, err := p.repoTrouble(ctx)
		return cmp.Or(err, waitFor("the repo's pods, of which %d of %d are ready%s", have, want, trouble))
	}
	var endpoints discoveryv1.EndpointSliceList
	if err := p.cache.List(ctx, &endpoints, client.InNamespace(harvester.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: name}); err != nil {
		return err
	}
	reachable := slices.ContainsFunc(endpoints.Items, func(slice discoveryv1.EndpointSlice) bool { return len(harvester.ReadyAddresses(slice)) > 0 })
	if service.Spec.ClusterIP == "" || !reachable {
		return waitFor("the repo's Service to get an endpoint")
	}
	return nil
}

// ensureRepo reads the repo's objects, or creates the one that is missing and waits for it.
func (p *pass) ensureRepo(ctx context.Context, deployment *appsv1.Deployment, service *corev1.Service) error {
	name := p.build().RepoName()
	if found, err := p.cached(ctx, name, deployment); !found {
		return cmp.Or(err, p.createRepoDeployment(ctx), waitFor("the repo's Deployment"))
	}
	if found, err := p.cached(ctx, name, service); !found {
		return cmp.Or(err, p.create(ctx, p.build().RepoService()), waitFor("the repo's Service"))
	}
	return nil
}

// repoTrouble ends a message with what keeps a repo pod from running, if that is known.
func (p *pass) repoTrouble(ctx context.Context) (trouble string, err error) {
	pods, err := p.repoPods(ctx)
	for i := range pods {
		if cause := podTrouble(&pods[i]); cause != "" {
			trouble = ": " + cause
		}
	}
	return trouble, err
}

func (p *pass) createRepoDeployment(ctx context.Context) error {
	source, err := p.isoSource(ctx)
	if err != nil {
		return err
	}
	replicas := int32(1)
	if len(p.nodes.Workers()) > 1 {
		replicas = maxRepoReplicas
	}
	return p.create(ctx, p.build().RepoDeployment(workload.Repo{
		Source: source, Validator: p.ledger.ISOValidator, ISOSize: p.ledger.ISOSize, Replicas: replicas,
	}))
}

func (p *pass) repoPods(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := p.cache.List(ctx, &pods, client.InNamespace(harvester.Namespace), client.MatchingLabels(p.build().Labels(workload.ComponentRepo)))
	// The cache lists in no fixed order, and a message that varied would be written for ever.
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods.Items, err
}

// withRepo looks after the repo while the payload's scripts work. Without it they wait
// for ever, in phases that cannot be aborted.
func withRepo(work func(*pass, context.Context) error) func(*pass, context.Context) error {
	return func(p *pass, ctx context.Context) error {
		result := work(p, ctx)
		wait, waits := errors.AsType[waiting](result)
		if !waits {
			return result
		}
		deployment := &appsv1.Deployment{}
		if err := p.ensureRepo(ctx, deployment, &corev1.Service{}); err != nil {
			return err
		}
		if deployment.Status.AvailableReplicas > 0 {
			return result
		}
		trouble, err := p.repoTrouble(ctx)
		return cmp.Or(err, waitFor("%s; the repo, which the scripts need, has no ready pod%s", string(wait), trouble))
	}
}
