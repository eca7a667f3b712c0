//go:build upstream && integration

package preflight_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/testkit/upstream"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/nodedisk"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// TestUpstreamRefusesNothingThatPreflightPasses gives the same clusters to Harvester's validator and to preflight.
func TestUpstreamRefusesNothingThatPreflightPasses(t *testing.T) {
	c := startJudgedCluster(t)

	t.Run("healthy", func(t *testing.T) {
		refusal, report := c.judge(t, liveCase{}, false)
		assert.Empty(t, refusal)
		require.Empty(t, idsWith(report, fail)+idsWith(report, preflight.Warn), "a warning that is always there would answer every refusal")
	})

	// Some cases concern only the mirror, a plan's options or a user's rights, which Harvester does not see.
	cases := slices.DeleteFunc(slices.Clone(liveCases), func(row liveCase) bool {
		return row.denied != "" || row.changes == nil && row.setUp == nil || row.id == "vm-migration" && row.setUp != nil
	})
	refused := map[string][]liveCase{}
	for _, row := range cases {
		t.Run(row.id+"/"+row.name, func(t *testing.T) {
			if refusal, _ := c.judge(t, row, false); refusal != "" {
				refused[row.id] = append(refused[row.id], row)
			}
		})
	}
	assert.Subset(t, slices.Collect(maps.Keys(refused)), []string{
		"nodes-ready", "nodes-schedulable", "nodes-managed", "capi-cluster", "machines-running", "machines-have-nodes", "machine-count",
		"nodes-have-machines", "volumes-degraded", "single-replica-attached", "single-replica-detached", "backups", "backup-schedules",
		"vm-migration", "vm-hotplug", "managed-charts", "addons", "certificates", "disk", "upgrade-running", "upgrade-cleanup", "nodes-internal-ip",
	}, "each check that follows the validator must meet a cluster that the validator refuses")
	for _, id := range slices.Sorted(maps.Keys(refused)) {
		t.Run("staged/"+id, func(t *testing.T) {
			refusal, _ := c.judge(t, refused[id][0], true)
			assert.NotEmpty(t, refusal)
		})
	}

	// One fault can turn the check of another off, as a second witness does that of the VMs.
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		first, second := cases[random.IntN(len(cases))], cases[random.IntN(len(cases))]
		first.changes = slices.Concat(first.changes, second.changes)
		t.Run(first.id+" and "+second.id, func(t *testing.T) { c.judge(t, first, random.IntN(2) == 0) })
	}

	// Harvester adds 13 GiB to a disk of 100 GiB and allows 85%, even if the node holds the release already.
	for _, staged := range []bool{false, true} {
		for used, refuses := range map[int]bool{72: false, 73: true} {
			t.Run(fmt.Sprintf("%d GiB used, staged %t", used, staged), func(t *testing.T) {
				refusal, report := c.judge(t, liveCase{setUp: node2Uses(used)}, staged)
				require.Equal(t, refuses, refusal != "", refusal)
				assert.Equal(t, staged, report.Nodes[1].Needs.Fetch < c.unstagedFetch)
				if refuses {
					assert.Contains(t, find(t, report, "harvester-disk-check").Next, nodedisk.SkipAnnotation)
					assert.Empty(t, c.refusal(t, map[string]string{nodedisk.SkipAnnotation: "true"}), "the way past must work")
				}
			})
		}
	}
}

// judgedCluster is a liveCluster with Harvester's validator. That reaches the same stand-ins for
// the kubelets and for the API servers' certificate as preflight does.
type judgedCluster struct {
	*liveCluster
	current      atomic.Pointer[preflight.Cluster]
	kubeletPorts map[string]int
	// unstagedFetch is what a node lacks that holds nothing of the release.
	unstagedFetch int64
}

func startJudgedCluster(t *testing.T) *judgedCluster {
	c := &judgedCluster{liveCluster: startCluster(t), kubeletPorts: map[string]int{}}
	c.unstagedFetch = preflight.Run(t.Context(), reach(t, c.Admin), c.options).Nodes[1].Needs.Fetch
	for _, node := range []string{"node1", "node2", "node3"} {
		kubelet := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, err := c.current.Load().Core.Get().AbsPath("/api/v1/nodes", node, "proxy", r.URL.Path).DoRaw(r.Context())
			assert.NoError(t, err)
			_, _ = w.Write(body)
		}))
		t.Cleanup(kubelet.Close)
		c.kubeletPorts[node] = kubelet.Listener.Addr().(*net.TCPAddr).Port
	}
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, c.AdminKubeconfig(), 0o600))
	listener, err := net.Listen("tcp", upstream.Webhook(t, c.Admin, kubeconfig))
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go c.relayCertificate(connection)
		}
	}()
	return c
}

func (c *judgedCluster) relayCertificate(connection net.Conn) {
	defer connection.Close()
	// This dialer sends the address to a server on loopback.
	server, err := c.current.Load().Dial(context.Background(), "tcp", "192.0.2.1:6443")
	if err != nil {
		return
	}
	defer server.Close()
	go io.Copy(connection, server) //nolint:errcheck // The validator reports a broken connection.
	_, _ = io.Copy(server, connection)
}

// judge changes the cluster until the test ends, and checks that preflight has spoken up if Harvester refuses it.
func (c *judgedCluster) judge(t *testing.T, row liveCase, staged bool) (refusal string, report preflight.Report) {
	var images []string
	if _, release := repotest.Sample(); staged {
		for _, name := range release.Names() {
			images = append(images, fmt.Sprintf("{names: [%q]}", name))
		}
	}
	var changes objects
	for node, port := range c.kubeletPorts {
		changes = append(changes, object("Node", node, fmt.Sprintf("status: {daemonEndpoints: {kubeletEndpoint: {Port: %d}}, images: [%s]}", port, strings.Join(images, ", "))))
	}
	c.change(t, append(changes, row.changes...))

	cluster, options := reach(t, c.Admin), c.options
	if row.setUp != nil {
		row.setUp(t, &cluster, &options)
	}
	c.current.Store(&cluster)
	refusal, report = c.refusal(t, nil), preflight.Run(t.Context(), cluster, options)
	if refusal != "" {
		t.Log(refusal)
		assert.NotEmpty(t, idsWith(report, fail)+idsWith(report, preflight.Warn), "preflight passed a cluster that Harvester refuses")
	}
	return refusal, report
}

// refusal presses Harvester's button as a dry run. It returns "" if the validator agrees.
func (c *judgedCluster) refusal(t *testing.T, annotations map[string]string) string {
	upgrade := upstream.Upgrade("button", "v1.8.0")
	upgrade.SetAnnotations(annotations)
	err := c.Admin.Create(t.Context(), upgrade, client.DryRunAll)
	if err == nil {
		return ""
	}
	require.ErrorContains(t, err, upstream.Refusal)
	return err.Error()
}
