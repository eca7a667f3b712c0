package preflight_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/harvester-upgrade-repo/upgrade-repo/internal/hostfacts"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/internal/fakecluster"
	"github.com/harvester-upgrade-repo/upgrade-repo/orchestrator/preflight"
	"github.com/harvester-upgrade-repo/upgrade-repo/repo/repotest"
)

// runnable gives a node what a Job needs to start there.
const runnable = "status: {nodeInfo: {architecture: amd64}, images: [{names: ['registry.k8s.io/pause:3']}]}"

func runOnNodes(t *testing.T, mirror *preflight.Mirror, running string, hosts ...simHost) preflight.Report {
	objects := healthy(len(hosts), object("Setting", "server-version", "value: "+running))
	byName, kubelets := map[string]simHost{}, map[string]fakecluster.Kubelet{}
	for i, host := range hosts {
		name := fmt.Sprintf("node%d", i+1)
		byName[name], kubelets[name] = host, fakecluster.Kubelet{UsedGiB: 70}
		objects = append(objects, object("Node", name, runnable))
	}
	api := fakecluster.New(t, objects...)
	cluster := reach(t, api)
	cluster.Core = fakecluster.Kubelets(t, kubelets)
	report := preflight.Run(t.Context(), withHosts(t, cluster, api, api, byName), preflight.Options{Mirror: mirror, OnNodes: true}, preflight.Prerequisites)
	var left batchv1.JobList
	require.NoError(t, api.List(t.Context(), &left))
	assert.Empty(t, left.Items)
	return report
}

func TestOnNodes(t *testing.T) {
	mirror := serveMirror(t, repotest.SampleISO(), "")
	expiry := func(at time.Time) simHost {
		return goodHost(func(h *simHost) { h.facts.Certificates.Files[0].NotAfter = at })
	}
	oldHost := goodHost(func(h *simHost) {
		h.facts.Network = hostfacts.Network{CustomConfig: hostfacts.OldCustomConfig, Management: hostfacts.ManagementOld}
		h.facts.State.Bytes = 8154588 << 10
	})

	t.Run("each node's own fault", func(t *testing.T) {
		t.Parallel()
		report := runOnNodes(t, mirror, "v1.7.1", goodHost(), oldHost, expiry(time.Now().AddDate(0, 0, 9)), expiry(time.Time{}),
			goodHost(func(h *simHost) { h.dryRun.Disk.Used = 77 << 30 }), goodHost(func(h *simHost) { h.cutOff = true }))
		for id, want := range map[string]string{
			"nodes-reach-mirror":   "^fail node6 says: this node cannot fetch isotool$",
			"host-network":         "^skipped node2 has /oem/99_custom.yaml, which must be renamed to 90_custom.yaml and has .* v1.0 .*; not checked on node6",
			"host-state-partition": "^fail node2 has only 7.8 GiB in COS_STATE; not checked on node6",
			"host-certificates":    "^fail node3 has certificates that expire within 10 days: a.crt; node4 has expired or damaged",
			"disk":                 "^fail node5 needs 9.0 GiB and has room for 8.0 GiB .* 1.0 GiB short$",
			"harvester-disk-check": "^warn node1 would be 87.0% full .* once 4.0 GiB is staged",
		} {
			check := find(t, report, id)
			assert.Regexp(t, want, string(check.Result)+" "+check.Message)
		}
		assert.Equal(t, &preflight.Needs{Exact: true, Fetch: 3 << 30, Store: 4 << 30, Unpack: 5 << 30}, report.Nodes[0].Needs)
		assert.False(t, report.Nodes[5].Needs.Exact)
	})

	for running, want := range map[string][2]preflight.Result{"v1.6.1": {preflight.Fail, preflight.Fail}, "v1.8.0-rc1": {preflight.Warn, preflight.Warn}} {
		t.Run("an old host on "+running, func(t *testing.T) {
			t.Parallel()
			report := runOnNodes(t, mirror, running, oldHost)
			assert.Equal(t, want, [2]preflight.Result{find(t, report, "host-network").Result, find(t, report, "host-state-partition").Result})
		})
	}

	t.Run("what a host cannot tell is skipped", func(t *testing.T) {
		t.Parallel()
		report := runOnNodes(t, mirror, "v1.7.1", goodHost(func(h *simHost) {
			h.facts = hostfacts.Facts{Network: hostfacts.Network{Error: "denied"}, State: hostfacts.State{Error: "absent"}}
			h.dryRun.Disk.Measured = false
		}))
		for _, id := range []string{"host-network", "host-state-partition", "host-certificates", "disk"} {
			assert.Equal(t, preflight.Skipped, find(t, report, id).Result, id)
		}
		assert.Equal(t, preflight.Pass, find(t, report, "nodes-reach-mirror").Result)
	})
}
