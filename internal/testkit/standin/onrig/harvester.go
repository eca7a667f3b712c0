//go:build cluster

// Package onrig makes a cluster of the rig look like a Harvester cluster. It runs package
// standin's controllers on real nodes, applies registry mirrors, and reboots nodes.
package onrig

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/deploy/rig"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
)

const pollInterval = 400 * time.Millisecond

// Harvester runs the stand-ins on one cluster.
type Harvester struct {
	t       testing.TB
	cluster *rig.Cluster
	api     client.Client
	web     *http.Client

	// appliedMirrors is the value of Setting containerd-registry that the nodes have.
	appliedMirrors string

	mu       sync.Mutex
	restarts []standin.Restart
}

// Start creates the objects of a Harvester cluster of the given version, and runs the stand-ins
// until the test ends. The CRDs must be established.
func Start(t testing.TB, cluster *rig.Cluster, api client.Client, version string) *Harvester {
	t.Helper()
	h := &Harvester{
		t: t, cluster: cluster, api: api,
		web: &http.Client{Transport: &http.Transport{DialContext: cluster.DialContext, DisableKeepAlives: true}},
	}
	h.install(version)

	importer := standin.Importer{Reader: api, Writer: api, Store: h.downloadToVolume}
	// Every node of the rig counts as a control-plane node, as Harvester's first three do.
	planner := &standin.Planner{
		Reader: api, Writer: api, Nodes: realNodes{h}, Order: cluster.Nodes, Role: standin.ControlPlane,
		Rollout: standin.Rollout{KubernetesVersion: installedKubernetes},
	}
	standin.Steps{
		"importer":          func(ctx context.Context) error { _, err := importer.Step(ctx); return err },
		"planner":           func(ctx context.Context) error { _, err := planner.Step(ctx); return err },
		"host unit":         h.rebootNodes,
		"mirrors":           h.applyMirrors,
		"node-down":         (&standin.NodeDown{Client: api}).Step,
		"Upgrade finalizer": standin.UpgradeFinalizer{Client: api}.Step,
		"KubeVirt":          standin.KubeVirt{Client: api}.Step,
		"Fleet":             (&standin.Fleet{Client: api}).Step,
	}.Run(t, pollInterval)
	return h
}
