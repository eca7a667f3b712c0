//go:build integration || bench

package simcluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit"
	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/standin"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/upgradeplan"
)

// Patience is how long a test waits for anything. It allows for a busy machine.
const Patience = 90 * time.Second

const pollInterval = 20 * time.Millisecond

// Cluster is a healthy Harvester v1.7.1 whose nodes are called node1, node2 and so on. It
// has a Version v1.8.0 that points at the sample ISO.
type Cluster struct {
	// Client has every right.
	Client client.Client
	Nodes  []string

	t *testing.T
	// The manager reaches the API server through proxy. kubelet serves the pod logs of every
	// node, and apiTLS presents the API servers' certificate.
	proxy, kubelet, apiTLS *httptest.Server
	repoAddress            string

	mutex    sync.Mutex
	script   Script
	observed Observed
}

// New gives the test a cluster of its own. Tests that use one must not run in parallel.
func New(t *testing.T, nodes int) *Cluster {
	t.Helper()
	require.NoError(t, startShared())
	c := &Cluster{Client: shared.Admin, t: t, repoAddress: testkit.FreeAddress(t)}
	for i := range nodes {
		c.Nodes = append(c.Nodes, fmt.Sprintf("node%d", i+1))
	}
	c.listen()
	c.Reset()
	return c
}

// RepoURL is where the plan's repo will listen.
func (c *Cluster) RepoURL() string { return "http://" + c.repoAddress }

// Object parses a manifest of one object.
func (c *Cluster) Object(manifest string) *unstructured.Unstructured {
	c.t.Helper()
	objects, err := standin.Parse(manifest)
	require.NoError(c.t, err)
	require.Len(c.t, objects, 1)
	return objects[0]
}

// Apply creates each object of a manifest, or merges it into the one that exists. It
// writes the status too.
func (c *Cluster) Apply(format string, args ...any) {
	c.t.Helper()
	objects, err := standin.Parse(fmt.Sprintf(format, args...))
	require.NoError(c.t, err)
	for _, object := range objects {
		require.NoError(c.t, standin.Apply(context.Background(), c.Client, object), "%s %s", object.GetKind(), object.GetName())
	}
}

// Field returns a field of the object that the manifest names, as JSON. It returns "null" if
// the object or the field is absent.
func (c *Cluster) Field(manifest string, path ...string) string {
	c.t.Helper()
	object := c.Object(manifest)
	if err := c.Client.Get(context.Background(), client.ObjectKeyFromObject(object), object); err != nil {
		require.NoError(c.t, client.IgnoreNotFound(err))
		return "null"
	}
	value, _, err := unstructured.NestedFieldNoCopy(object.Object, path...)
	require.NoError(c.t, err)
	encoded, err := json.Marshal(value)
	require.NoError(c.t, err)
	return string(encoded)
}

// Await returns the named plan once it meets the condition. It fails the test only if the
// plan has not changed for Patience.
func (c *Cluster) Await(name string, condition func(upgradeplan.Status) bool) *upgradeplan.UpgradePlan {
	c.t.Helper()
	var version string
	for deadline := time.Now().Add(Patience); ; time.Sleep(pollInterval) {
		plan := &upgradeplan.UpgradePlan{}
		require.NoError(c.t, c.Client.Get(context.Background(), client.ObjectKey{Name: name}, plan))
		if condition(plan.Status) {
			return plan
		}
		if plan.ResourceVersion != version {
			version, deadline = plan.ResourceVersion, time.Now().Add(Patience)
		}
		if time.Now().After(deadline) {
			require.FailNow(c.t, "the plan stopped changing before it met the condition", "%+v", plan.Status)
		}
	}
}

// AwaitEnd returns the named plan once it has succeeded or failed.
func (c *Cluster) AwaitEnd(name string) *upgradeplan.UpgradePlan {
	c.t.Helper()
	return c.Await(name, func(s upgradeplan.Status) bool { return s.CurrentPhase.Terminal() })
}

// Eventually waits until the check passes.
func (c *Cluster) Eventually(check func(*assert.CollectT)) {
	c.t.Helper()
	require.EventuallyWithT(c.t, check, Patience, pollInterval)
}

// Events lists the plan's events in order, each as "Type Reason: message".
func (c *Cluster) Events(plan *upgradeplan.UpgradePlan) []string {
	c.t.Helper()
	var events corev1.EventList
	require.NoError(c.t, c.Client.List(context.Background(), &events, client.MatchingFields{"involvedObject.uid": string(plan.UID)}))
	revision := func(event corev1.Event) string { return fmt.Sprintf("%20s", event.ResourceVersion) }
	slices.SortFunc(events.Items, func(a, b corev1.Event) int { return slices.Compare([]byte(revision(a)), []byte(revision(b))) })
	var lines []string
	for _, event := range events.Items {
		assert.Equal(c.t, "upgradeplan-controller", event.Source.Component)
		lines = append(lines, fmt.Sprintf("%s %s: %s", event.Type, event.Reason, event.Message))
	}
	return lines
}

// InstallWebhooks registers the chart's webhooks, and points their Service at a port on loopback.
func (c *Cluster) InstallWebhooks(port int) {
	c.t.Helper()
	c.Apply(`{apiVersion: v1, kind: Service, metadata: {name: upgrade-manager-webhook, namespace: harvester-system}, spec: {type: ExternalName, externalName: 127.0.0.1}}`)
	for _, object := range shared.Installer {
		object = object.DeepCopy()
		webhooks, isConfiguration := object.Object["webhooks"].([]any)
		if !isConfiguration {
			continue
		}
		for _, webhook := range webhooks {
			require.NoError(c.t, unstructured.SetNestedField(webhook.(map[string]any), int64(port), "clientConfig", "service", "port"))
		}
		require.NoError(c.t, c.Client.Create(context.Background(), object))
		c.t.Cleanup(func() { require.NoError(c.t, c.Client.Delete(context.Background(), object)) })
	}
}
