//go:build cluster

// Package standin plays the parts of a Harvester cluster that cannot run on the rig: Harvester's
// image importer, Rancher's planner and the host unit that reboots a node. The payload
// sub-package plays the upgrade scripts. Each follows upstream's behaviour and shares no code or
// constant with the manager, so that a mistake there is not repeated here.
package standin

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/rig"
)

const (
	harvesterNamespace = "harvester-system"
	fleetNamespace     = "fleet-local"
	pollInterval       = 400 * time.Millisecond
)

// Harvester runs the stand-ins on one cluster.
type Harvester struct {
	t       testing.TB
	cluster *rig.Cluster
	api     client.Client
	web     *http.Client

	// rolledOut is the Cluster spec that the planner last brought every node to.
	rolledOut rollout
	// appliedMirrors is the value of Setting containerd-registry that the nodes have.
	appliedMirrors string

	mu       sync.Mutex
	restarts []Restart
}

// Start dresses the cluster as a Harvester cluster at the given version, and runs the stand-ins
// until the test ends. The CRDs must be established.
func Start(t testing.TB, cluster *rig.Cluster, api client.Client, version string) *Harvester {
	t.Helper()
	h := &Harvester{
		t: t, cluster: cluster, api: api,
		web: &http.Client{Transport: &http.Transport{DialContext: cluster.DialContext, DisableKeepAlives: true}},
	}
	h.install(version)

	var loops sync.WaitGroup
	for name, step := range map[string]func(context.Context) error{
		"importer": h.importImages, "planner": h.plan, "host unit": h.rebootNodes, "mirrors": h.applyMirrors,
	} {
		loops.Go(func() {
			wait.UntilWithContext(t.Context(), func(ctx context.Context) {
				if err := step(ctx); err != nil && ctx.Err() == nil {
					t.Logf("%s stand-in will retry: %v", name, err)
				}
			}, pollInterval)
		})
	}
	t.Cleanup(loops.Wait)
	return h
}

// Object names an object of a kind that has no Go type here.
func Object(apiVersion, kind, namespace, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(schema.FromAPIVersionAndKind(apiVersion, kind))
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// Text is the string at a path of an object, or empty.
func Text(object *unstructured.Unstructured, path ...string) string {
	text, _, _ := unstructured.NestedString(object.Object, path...)
	return text
}

func mergePatch(patch string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(patch))
}

var errNotYet = errors.New("not yet")

// persist retries step until it succeeds, as upstream's controllers do: none of them times out.
func (h *Harvester) persist(ctx context.Context, step func() error) error {
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) {
		err := step()
		if err != nil && !errors.Is(err, errNotYet) && ctx.Err() == nil {
			h.t.Logf("stand-in will retry: %v", err)
		}
		return err == nil, nil
	})
}
